// Commits to a local file, several at a time so that they share their syncs:
//
//   1. pin all that they will write, and check that their shards have not changed;
//   2. sync, if a directory that a power cut could bring back may still name those bytes;
//   3. write parts and directories. In place there are only patches, which are harmless;
//   4. sync, and swap the pointers.
#include "store/local/parts.h"

#define COPY_PIECE_SIZE MIB
#define FIRST_SEGMENT_SIZE (28 * KIB)

// What one more run adds to a directory, with its entry in the head.
#define DIRECTORY_STEP 96

// A call passes over the gaps that hold less than this share of what it writes.
#define LEAST_GAP_SHARE 256

// Where a write's part lies before the commit, and after it.
struct placement {
    struct extent from; // all zero if it has no bytes to keep
    struct extent to;   // all zero if it is deleted
};

struct plan {
    struct commit *commit;
    bool is_good; // no conflict has shown
    struct directory next;
    bool has_new_pair;
    struct placement *placements; // for each write
    struct buffer record;
};

struct batch {
    struct local_store *local;
    size_t count;
    bool is_frugal;
    bool moves;       // its writes name parts that keep their bytes, and its heads stay
    uint64_t ceiling; // not 0 if they move only to get below this
    struct plan *plans;
};

static uint64_t capacity_for(uint64_t size) {
    return roundup(size + END_MARK_SIZE + 1, EXTENT_ALIGNMENT);
}

static bool is_segment(const struct batch *batch, const struct plan *plan, uint32_t part) {
    return plan->commit->shard == journal_shard(&batch->local->settings) && part_is_segment(part);
}

// A part is patched where it lies, unless another process has that pinned.
static bool place_part(const struct batch *batch, const struct plan *plan,
                       const struct write *write, struct placement *placement,
                       struct error *error) {
    struct local_store *local = batch->local;
    struct extent *from = &placement->from;
    struct extent *to = &placement->to;
    if (write->is_new && (write->part != PART_BITMAP || from->size != write->size)) {
        *from = (struct extent){0};
    }
    if (!batch->moves && !write->is_new && from->size != write->size) {
        return fail_part_damaged(error, &local->settings, plan->commit->shard, write->part);
    }
    uint64_t size =
        MAX(write->size,
            is_segment(batch, plan, write->part) && write->is_new ? FIRST_SEGMENT_SIZE : 0);
    *to = (struct extent){from->offset, capacity_for(size), size, write->part};
    if (batch->moves && size < from->size) {
        return true;
    }
    bool stays = !batch->moves && from->size && range_lock(local->fd, from->offset, from->capacity);
    bool ok = stays || space_take(&local->space, batch->ceiling ? from->offset : 0, to, error);
    *to = stays || !to->offset ? *from : *to;
    return ok;
}

// Makes the next directory from the present one.
static bool place_parts(const struct batch *batch, struct plan *plan, struct error *error) {
    const struct commit *commit = plan->commit;
    const struct directory *present = &batch->local->table.directories[commit->shard];
    struct span head = batch->moves ? buffer_span(&present->head) : commit->head;
    plan->next = (struct directory){present->pointer, .pair = present->pair};
    buffer_append(&plan->next.head, head.data, head.size);
    plan->placements = allocate(commit->write_count, sizeof *plan->placements);
    bool *is_written = allocate(extent_count(present), sizeof *is_written);
    for (size_t i = 0; i < commit->write_count; i++) {
        const struct extent *extent = directory_find(present, commit->writes[i].part);
        plan->placements[i].from = *extent;
        if (extent->offset) {
            is_written[extent - extent_at(present, 0)] = true;
        }
    }
    for (size_t i = 0; i < extent_count(present); i++) {
        buffer_append(&plan->next.extents, extent_at(present, i),
                      is_written[i] ? 0 : sizeof(struct extent));
    }
    free(is_written);
    bool ok = true;
    for (size_t i = 0; ok && i < commit->write_count; i++) {
        if (commit->writes[i].size > 0) {
            ok = place_part(batch, plan, &commit->writes[i], &plan->placements[i], error);
            buffer_append(&plan->next.extents, &plan->placements[i].to, sizeof(struct extent));
        }
    }
    return ok;
}

// The next directory goes into the spare half of the pair, which has its room on the disk already.
// An ordinary commit leaves enough of that for an essential one to add a run to each range.
static bool place_directory(const struct batch *batch, struct plan *plan, struct error *error) {
    struct local_store *local = batch->local;
    struct directory *next = &plan->next;
    directory_encode(next, &plan->record);
    size_t size = plan->record.size;
    uint64_t half = next->pair.capacity / 2;
    uint64_t offset = next->pair.offset;
    offset += pointer_offset(next->pointer) == offset ? half : 0;
    size_t spare = plan->commit->is_essential || batch->moves ? 0 : size / 4 + DIRECTORY_STEP;
    bool can_stay = size + spare <= half && range_lock(local->fd, offset, half);
    if (!can_stay || (batch->ceiling && extent_end(&next->pair) > batch->ceiling)) {
        struct extent pair = {.capacity =
                                  2 * roundup(size + size / 2 + DIRECTORY_STEP, EXTENT_ALIGNMENT)};
        if (!space_take(&local->space, can_stay ? next->pair.offset : 0, &pair, error)) {
            return false;
        }
        plan->has_new_pair = pair.offset > 0;
        next->pair = plan->has_new_pair ? pair : next->pair;
        offset = plan->has_new_pair ? pair.offset : offset;
    }
    uint64_t sequence = next->pointer ? next->pointer + 1 : random_id();
    next->pointer = offset / EXTENT_ALIGNMENT << SEQUENCE_BITS | sequence % (1 << SEQUENCE_BITS);
    directory_encode(next, &plan->record);
    return true;
}

// A directory without a head only keeps the bitmap of a shard that does not exist.
static bool check_stamp(const struct batch *batch, struct plan *plan, struct error *error) {
    (void)error;
    const struct directory *current = &batch->local->table.directories[plan->commit->shard];
    if (current->head.size == 0 && plan->commit->stamp == 0) {
        plan->commit->stamp = current->pointer;
    }
    plan->is_good = current->pointer == plan->commit->stamp;
    return true;
}

static bool has_new_place(const struct placement *placement) {
    return placement->to.size > 0 && placement->to.offset != placement->from.offset;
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

// The end mark goes with zeros up to the extent's end, which the file must reach.
static bool write_part(const struct local_store *local, const struct write *write,
                       const struct placement *placement) {
    const struct extent *to = &placement->to;
    char mark[END_MARK_SIZE + EXTENT_ALIGNMENT] = {0};
    store_u64(mark, local->settings.id);
    bool ok =
        (!has_new_place(placement) || copy_old_bytes(local->fd, placement)) &&
        write_all_at(local->fd, write->bytes.data, write->bytes.size, to->offset + write->offset);
    bool has_new_end = write->is_new || extent_end(to) != extent_end(&placement->from);
    return ok &&
           (!has_new_end || write_all_at(local->fd, mark, MIN(to->capacity - to->size, sizeof mark),
                                         to->offset + to->size));
}

// Makes room for what will not be written whole. Then, before a segment is copied, it marks the
// journal's pointer: an append to the old place from then on does not count, so the copy cannot
// miss one.
static bool prepare(const struct batch *batch, struct plan *plan, struct error *error) {
    struct local_store *local = batch->local;
    struct commit *commit = plan->commit;
    bool ok = !plan->has_new_pair || space_zero(&local->space, &plan->next.pair, error);
    bool copies_segment = false;
    for (size_t i = 0; ok && i < commit->write_count; i++) {
        const struct write *write = &commit->writes[i];
        const struct placement *placement = &plan->placements[i];
        bool is_whole = MAX(write->bytes.size, placement->from.size) == placement->to.size;
        if (has_new_place(placement) && (is_segment(batch, plan, write->part) || !is_whole)) {
            ok = space_zero(&local->space, &placement->to, error);
            copies_segment |= batch->moves && is_segment(batch, plan, write->part);
        }
        local->turnover += MAX(placement->from.capacity, placement->to.capacity);
    }
    if (!ok || !copies_segment) {
        return ok;
    }
    uint64_t expected = commit->stamp;
    commit->stamp |= POINTER_FROZEN;
    return table_swap(&local->table, commit->shard, expected, commit->stamp, &plan->is_good, error);
}

static bool write_plan(const struct batch *batch, struct plan *plan, struct error *error) {
    const struct local_store *local = batch->local;
    bool ok = true;
    for (size_t i = 0; ok && i < plan->commit->write_count; i++) {
        const struct write *write = &plan->commit->writes[i];
        ok = write->size == 0 || write_part(local, write, &plan->placements[i]);
    }
    return (ok && write_all_at(local->fd, plan->record.data, plan->record.size,
                               pointer_offset(plan->next.pointer))) ||
           fail_errno(error, "cannot write %s", local->store.description);
}

static bool swap(const struct batch *batch, struct plan *plan, struct error *error) {
    struct commit *commit = plan->commit;
    bool ok = table_swap(&batch->local->table, commit->shard, commit->stamp, plan->next.pointer,
                         &commit->is_done, error);
    if (commit->is_done) {
        commit->stamp = plan->next.pointer;
        space_note_commit(&batch->local->space, commit->shard, commit->stamp);
    }
    return ok;
}

static bool for_each_good(bool (*step)(const struct batch *, struct plan *, struct error *),
                          const struct batch *batch, struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < batch->count; i++) {
        ok = !batch->plans[i].is_good || step(batch, &batch->plans[i], error);
    }
    return ok;
}

static bool pin(const struct batch *batch, bool *is_free, struct error *error) {
    struct space *space = &batch->local->space;
    if (!space_list(space, error)) {
        return false;
    }
    space->least_gap = 0;
    for (const struct plan *plan = batch->plans; plan < batch->plans + batch->count; plan++) {
        for (size_t i = 0; !batch->is_frugal && i < plan->commit->write_count; i++) {
            space->least_gap += plan->commit->writes[i].size / LEAST_GAP_SHARE;
        }
    }
    if (batch->is_frugal && batch->local->reserve_end) {
        space_prefer(space, batch->local->reserve_end);
    }
    return for_each_good(check_stamp, batch, error) && for_each_good(place_parts, batch, error) &&
           for_each_good(place_directory, batch, error) && space_confirm(space, is_free, error) &&
           for_each_good(check_stamp, batch, error);
}

static bool write_pinned(const struct batch *batch, struct error *error) {
    struct local_store *local = batch->local;
    bool has_work = false;
    bool needs_sync = false;
    for (const struct plan *plan = batch->plans; plan < batch->plans + batch->count; plan++) {
        has_work |= plan->is_good;
        needs_sync |= space_needs_sync(&local->space, plan->commit->shard, !plan->has_new_pair);
    }
    for (uint32_t shard = 0; shard < local->table.count; shard++) {
        needs_sync |= space_needs_sync(&local->space, shard, false);
    }
    return !has_work ||
           ((!needs_sync || local_barrier(local, error)) && for_each_good(prepare, batch, error) &&
            for_each_good(write_plan, batch, error) && local_barrier(local, error) &&
            for_each_good(swap, batch, error));
}

// It starts again if another process has just used the bytes that it chose. But a move is left to
// its caller, who may have pinned a segment for it.
static bool run(struct batch batch, struct commit *commits, struct error *error) {
    struct local_store *local = batch.local;
    batch.plans = allocate(batch.count, sizeof *batch.plans);
    bool ok = local_check_file(local, error) && local_note_writing(local, error);
    bool is_free = false;
    do {
        for (size_t i = 0; i < batch.count; i++) {
            batch.plans[i] = (struct plan){&commits[i], .is_good = !commits[i].is_done};
        }
        ok = ok && pin(&batch, &is_free, error) && (!is_free || write_pinned(&batch, error));
        range_unlock_all(local->fd);
        for (size_t i = 0; i < batch.count; i++) {
            directory_free(&batch.plans[i].next);
            free(batch.plans[i].placements);
            buffer_free(&batch.plans[i].record);
        }
    } while (ok && !is_free && !batch.moves);
    free(batch.plans);
    return ok;
}

bool local_try_commits(struct local_store *local, struct commit *commits, size_t count,
                       bool is_frugal, struct error *error) {
    return run((struct batch){local, count, .is_frugal = is_frugal}, commits, error);
}

bool local_resize_segment(struct local_store *local, uint64_t pointer, uint32_t part, uint64_t size,
                          struct error *error) {
    struct write write = {.part = part, .size = size};
    struct commit commit = {journal_shard(&local->settings), pointer, .writes = &write,
                            .write_count = 1};
    return run((struct batch){local, 1, .moves = true}, &commit, error);
}

// Bits are set in a bitmap without a pin, so it must stay where it is. So must the parts of format
// 1 that have no end mark.
bool local_move_down(struct local_store *local, uint64_t offset, struct error *error) {
    struct commit *commits = allocate(local->table.count, sizeof *commits);
    size_t count = 0;
    for (uint32_t shard = 0; shard < local->table.count; shard++) {
        const struct directory *directory = &local->table.directories[shard];
        struct buffer writes = {0};
        for (size_t i = 0; i < extent_count(directory); i++) {
            const struct extent *extent = extent_at(directory, i);
            if (extent_end(extent) > offset && extent->part > PART_BITMAP) {
                struct write write = {.part = extent->part, .size = extent->size};
                buffer_append(&writes, &write, sizeof write);
            }
        }
        if (writes.size > 0 || extent_end(&directory->pair) > offset) {
            commits[count++] =
                (struct commit){shard, directory->pointer, .writes = (struct write *)writes.data,
                                .write_count = writes.size / sizeof(struct write)};
        }
    }
    bool ok = run((struct batch){local, count, .moves = true, .ceiling = offset}, commits, error);
    for (size_t i = 0; i < count; i++) {
        free((void *)commits[i].writes);
    }
    free(commits);
    return ok;
}
