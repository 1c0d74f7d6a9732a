// Commits to a local file, several at a time so that they share two syncs:
//
//   1. pin all that they will write, and check that their shards have not changed;
//   2. sync, so that no directory that a power cut could bring back still names those bytes;
//   3. write parts and directories. In place there are only patches, which are harmless;
//   4. sync, and swap the pointers.
#include "store/local/parts.h"

#define MIN_DIRECTORY_ROOM KIB
#define COPY_PIECE_SIZE MIB
#define FIRST_SEGMENT_SIZE (64 * KIB)

// Where a write's part lies before the commit, and after it.
struct placement {
    struct extent from; // all zero if the part is new
    struct extent to;   // all zero if it is deleted
};

struct plan {
    struct commit *commit;
    bool moves_segment;
    bool is_good; // no conflict has shown
    struct directory next;
    bool has_new_pair;
    struct placement *placements; // for each write
    struct buffer record;
};

// A part is patched where it lies, unless another process has that pinned.
static bool place_part(struct local_store *local, const struct plan *plan,
                       const struct write *write, struct placement *placement,
                       struct error *error) {
    if (!plan->moves_segment && (!write->is_new || placement->from.size > 0)) {
        if (placement->from.size != write->size) {
            return fail_part_damaged(error, &local->settings, plan->commit->shard, write->part);
        }
        if (range_lock(local->fd, placement->from.offset, placement->from.capacity)) {
            placement->to = placement->from;
            return true;
        }
    }
    bool is_segment =
        plan->commit->shard == journal_shard(&local->settings) && part_is_segment(write->part);
    placement->to.part = write->part;
    placement->to.size = MAX(write->size, is_segment ? FIRST_SEGMENT_SIZE : 0);
    return space_take(&local->table, placement->to.size + END_MARK_SIZE, &placement->to, error);
}

// Makes the next directory from the present one.
static bool place_parts(struct local_store *local, struct plan *plan, struct error *error) {
    const struct commit *commit = plan->commit;
    const struct directory *present = &local->table.directories[commit->shard];
    struct span head = plan->moves_segment ? buffer_span(&present->head) : commit->head;
    plan->next = (struct directory){present->pointer, .pair = present->pair};
    buffer_append(&plan->next.head, head.data, head.size);
    plan->placements = allocate(commit->write_count, sizeof *plan->placements);
    for (size_t i = 0; i < extent_count(present); i++) {
        const struct extent *extent = extent_at(present, i);
        size_t index = 0;
        while (index < commit->write_count && commit->writes[index].part != extent->part) {
            index++;
        }
        if (index == commit->write_count) {
            buffer_append(&plan->next.extents, extent, sizeof *extent);
        } else if (!commit->writes[index].is_new ||
                   (extent->part == PART_BITMAP && extent->size == commit->writes[index].size)) {
            plan->placements[index].from = *extent;
        }
    }
    for (size_t i = 0; i < commit->write_count; i++) {
        if (commit->writes[i].size > 0) {
            if (!place_part(local, plan, &commit->writes[i], &plan->placements[i], error)) {
                return false;
            }
            buffer_append(&plan->next.extents, &plan->placements[i].to, sizeof(struct extent));
        }
    }
    return true;
}

// The next directory goes into the spare half of the pair, if it fits. That has its room on the
// disk already, so a commit of patches gets through a full disk.
static bool place_directory(struct local_store *local, struct plan *plan, struct error *error) {
    struct directory *next = &plan->next;
    directory_encode(next, &plan->record);
    uint64_t half = next->pair.capacity / 2;
    uint64_t offset = next->pair.offset;
    offset += pointer_offset(next->pointer) == offset ? half : 0;
    plan->has_new_pair = plan->record.size > half || !range_lock(local->fd, offset, half);
    if (plan->has_new_pair) {
        half = roundup(2 * plan->record.size, MIN_DIRECTORY_ROOM);
        if (!space_take(&local->table, 2 * half - 1, &next->pair, error)) {
            return false;
        }
        offset = next->pair.offset;
    }
    uint64_t sequence = next->pointer ? next->pointer + 1 : random_id();
    next->pointer = offset / EXTENT_ALIGNMENT << SEQUENCE_BITS | sequence % (1 << SEQUENCE_BITS);
    directory_encode(next, &plan->record);
    return true;
}

static bool check_stamp(struct local_store *local, struct plan *plan, struct error *error) {
    const struct directory *current = table_load(&local->table, plan->commit->shard, error);
    // A directory without a head only keeps the bitmap of a shard that does not exist.
    if (current && current->head.size == 0 && plan->commit->stamp == 0) {
        plan->commit->stamp = current->pointer;
    }
    plan->is_good = current && current->pointer == plan->commit->stamp;
    return current != NULL;
}

static bool pin(struct local_store *local, struct plan *plan, struct error *error) {
    bool ok = check_stamp(local, plan, error);
    if (!ok || !plan->is_good) {
        return ok;
    }
    return place_parts(local, plan, error) && place_directory(local, plan, error) &&
           check_stamp(local, plan, error);
}

static bool has_new_place(const struct placement *placement) {
    return placement->to.size > 0 && placement->to.offset != placement->from.offset;
}

static bool reserve(struct local_store *local, struct plan *plan, struct error *error) {
    bool ok = !plan->has_new_pair || space_reserve(&local->table, &plan->next.pair, error);
    for (size_t i = 0; ok && i < plan->commit->write_count; i++) {
        ok = !has_new_place(&plan->placements[i]) ||
             space_reserve(&local->table, &plan->placements[i].to, error);
    }
    return ok;
}

// If the source has moved on meanwhile, the swap of the pointer will fail.
static bool copy_old_bytes(int fd, const struct placement *placement) {
    uint64_t size = placement->from.size;
    char *piece = allocate(MIN(size, COPY_PIECE_SIZE), 1);
    bool ok = true;
    for (uint64_t done = 0; ok && done < size; done += COPY_PIECE_SIZE) {
        size_t piece_size = MIN(size - done, COPY_PIECE_SIZE);
        ok = read_all_at(fd, piece, piece_size, placement->from.offset + done) >= 0 &&
             write_all_at(fd, piece, piece_size, placement->to.offset + done);
    }
    free(piece);
    return ok;
}

static bool write_part(const struct local_store *local, const struct write *write,
                       const struct placement *placement) {
    const struct extent *to = &placement->to;
    char mark[END_MARK_SIZE];
    store_u64(mark, local->settings.id);
    bool ok = !has_new_place(placement) || copy_old_bytes(local->fd, placement);
    if (ok && to->size > 0 && (write->is_new || has_new_place(placement))) {
        ok = write_all_at(local->fd, mark, sizeof mark, to->offset + to->size);
    }
    for (const struct patch *patch = write->patches;
         ok && patch < write->patches + write->patch_count; patch++) {
        ok = write_all_at(local->fd, patch->bytes.data, patch->bytes.size,
                          to->offset + patch->offset);
    }
    return ok;
}

// Marks the journal's pointer before a segment is copied. An append to the old place from then on
// does not count, so the copy cannot miss one.
static bool freeze(struct local_store *local, struct plan *plan, struct error *error) {
    struct commit *commit = plan->commit;
    uint64_t expected = commit->stamp;
    commit->stamp |= POINTER_FROZEN;
    return table_swap(&local->table, commit->shard, expected, commit->stamp, &plan->is_good, error);
}

static bool write_plan(struct local_store *local, struct plan *plan, struct error *error) {
    if (!reserve(local, plan, error) || (plan->moves_segment && !freeze(local, plan, error))) {
        return false;
    }
    bool ok = true;
    for (size_t i = 0; ok && plan->is_good && i < plan->commit->write_count; i++) {
        ok = write_part(local, &plan->commit->writes[i], &plan->placements[i]);
    }
    return (ok && write_all_at(local->fd, plan->record.data, plan->record.size,
                               pointer_offset(plan->next.pointer))) ||
           fail_errno(error, "cannot write %s", local->store.description);
}

static bool swap(struct local_store *local, struct plan *plan, struct error *error) {
    struct commit *commit = plan->commit;
    bool ok = table_swap(&local->table, commit->shard, commit->stamp, plan->next.pointer,
                         &commit->is_done, error);
    commit->stamp = commit->is_done ? plan->next.pointer : commit->stamp;
    return ok;
}

static bool for_each_good(bool (*step)(struct local_store *, struct plan *, struct error *),
                          struct local_store *local, struct plan *plans, size_t count,
                          struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = !plans[i].is_good || step(local, &plans[i], error);
    }
    return ok;
}

static bool try_commits(struct local_store *local, struct commit *commits, size_t count,
                        bool moves_segment, struct error *error) {
    struct plan *plans = allocate(count, sizeof *plans);
    for (size_t i = 0; i < count; i++) {
        plans[i] = (struct plan){&commits[i], moves_segment, .is_good = !commits[i].is_done};
    }
    local->table.gaps.size = 0;
    local->has_freed_room = true;
    bool ok = local_check_file(local, error) && local_note_writing(local, error);
    ok = ok && for_each_good(pin, local, plans, count, error) && local_barrier(local, error);
    ok = ok && for_each_good(write_plan, local, plans, count, error) && local_barrier(local, error);
    ok = ok && for_each_good(swap, local, plans, count, error);
    range_unlock_all(local->fd);
    // Gaps that are too small to use still take room on the disk, which a second try can have.
    if (!ok && error->kind == ERROR_NO_ROOM) {
        space_trim(&local->table, &(struct error){0});
    }
    for (size_t i = 0; i < count; i++) {
        directory_free(&plans[i].next);
        free(plans[i].placements);
        buffer_free(&plans[i].record);
    }
    free(plans);
    return ok;
}

bool local_commit(struct store *store, struct commit *commits, size_t count, struct error *error) {
    struct local_store *local = as_local(store);
    return try_commits(local, commits, count, false, error) ||
           (error->kind == ERROR_NO_ROOM && try_commits(local, commits, count, false, error));
}

bool local_clear_shard(struct store *store, uint32_t shard, struct error *error) {
    struct local_store *local = as_local(store);
    struct commit commit = {.shard = shard};
    bool ok = local_check_file(local, error) && local_note_writing(local, error);
    local->has_freed_room = true;
    while (ok && !commit.is_done) {
        const struct directory *directory = table_load(&local->table, shard, error);
        if (!directory) {
            return false;
        }
        commit.stamp = directory->pointer;
        ok = directory_find(directory, PART_BITMAP)->size > 0
                 ? local_commit(store, &commit, 1, error)
                 : table_swap(&local->table, shard, commit.stamp, 0, &commit.is_done, error);
    }
    return ok;
}

bool local_move_segment(struct local_store *local, uint64_t pointer, uint32_t part, uint64_t size,
                        struct error *error) {
    struct write write = {.part = part, .size = size};
    struct commit commit = {journal_shard(&local->settings), pointer, .writes = &write,
                            .write_count = 1};
    return try_commits(local, &commit, 1, true, error);
}
