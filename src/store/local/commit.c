// One commit to a local file. It first pins all that it will write, then checks that the shard has
// not changed, then writes, and last swaps the pointer. In place it only adds bits, or appends
// past the published size, so a commit that is cut off does no harm.
#include "store/local_parts.h"

#include "base/codec.h"
#include "base/file.h"
#include "base/memory.h"
#include "bloom/simplehash.h"

#include <stdlib.h>
#include <sys/param.h>

#define MIN_DIRECTORY_ROOM KIB
#define COPY_PIECE_SIZE MIB

struct placement {
    struct extent from; // its size is 0 if the part is new
    struct extent to;
};

static bool has_sizes(const struct directory *directory, const struct commit *commit,
                      struct error *error) {
    for (size_t i = 0; i < commit->size_count; i++) {
        const struct extent *extent = directory_find(directory, commit->sizes[i].part);
        if (!extent || extent->size != commit->sizes[i].size) {
            return fail_part_damaged(error, commit->shard, commit->sizes[i].part);
        }
    }
    return true;
}

static uint64_t size_after(const struct write *write, uint64_t size) {
    switch (write->kind) {
    case WRITE_CREATE:
        return write->size;
    case WRITE_REPLACE:
        return write->bytes.size;
    case WRITE_APPEND:
        return size + write->bytes.size;
    default:
        return size;
    }
}

static bool place_part(struct local_store *local, const struct write *write,
                       struct placement *placement, struct error *error) {
    struct extent *to = &placement->to;
    *to = placement->from;
    to->part = write->part;
    to->size = size_after(write, to->size);
    uint64_t room = to->size + (write->part >= PART_BITMAP ? END_MARK_SIZE : 0);
    bool keeps_bytes = write->kind != WRITE_CREATE && write->kind != WRITE_REPLACE;
    if (keeps_bytes && room < to->capacity && range_lock(local->fd, to->offset, to->capacity)) {
        return true;
    }
    placement->from.size = keeps_bytes ? placement->from.size : 0;
    room *= write->kind == WRITE_APPEND ? 3 : 1;
    return space_take(&local->space, room, write->kind == WRITE_CREATE, to, error);
}

static bool place_parts(struct local_store *local, const struct commit *commit,
                        struct directory *next, struct placement *placements, struct error *error) {
    for (size_t i = 0; i < commit->write_count; i++) {
        const struct write *write = &commit->writes[i];
        struct extent *extent = directory_find(next, write->part);
        if (extent) {
            placements[i].from = *extent;
            *extent = *extent_at(next, extent_count(next) - 1);
            next->extents.size -= sizeof *extent;
        }
        if (write->kind != WRITE_DELETE) {
            if (!place_part(local, write, &placements[i], error)) {
                return false;
            }
            buffer_append(&next->extents, &placements[i].to, sizeof placements[i].to);
        }
    }
    return true;
}

// The spare half is reserved already, so a commit of the head alone gets through a full disk.
static bool place_directory(struct local_store *local, struct directory *next,
                            struct buffer *record, struct error *error) {
    directory_encode(next, record);
    uint64_t half = next->pair.capacity / 2;
    uint64_t offset = next->pair.offset;
    offset += pointer_offset(next->pointer) == offset ? half : 0;
    if (record->size > half || !range_lock(local->fd, offset, half)) {
        half = roundup(2 * record->size, MIN_DIRECTORY_ROOM);
        if (!space_take(&local->space, 2 * half - 1, false, &next->pair, error)) {
            return false;
        }
        offset = next->pair.offset;
    }
    next->pointer = pointer_after(next->pointer, offset);
    directory_encode(next, record);
    return true;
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

static bool move_part(const struct local_store *local, const struct placement *placement) {
    const struct extent *to = &placement->to;
    char mark[END_MARK_SIZE];
    store_u64(mark, local->store.settings.id);
    return copy_old_bytes(local->fd, placement) &&
           (to->part < PART_BITMAP ||
            write_all_at(local->fd, mark, sizeof mark, to->offset + to->size));
}

static bool set_bits(int fd, const struct write *write, const struct extent *extent) {
    bool is_dense = write->size * KIB > extent->size;
    size_t size = is_dense ? extent->size : 1;
    unsigned char *bytes = allocate(size, 1);
    bool ok = !is_dense || read_all_at(fd, bytes, size, extent->offset) >= 0;
    for (size_t i = 0; ok && i < write->size; i++) {
        uint32_t byte = write->bit_offsets[i] / 8;
        ok = is_dense || read_all_at(fd, bytes, 1, extent->offset + byte) >= 0;
        bytes[is_dense ? byte : 0] |= simplehash_mask(write->bit_offsets[i]);
        ok = ok && (is_dense || write_all_at(fd, bytes, 1, extent->offset + byte));
    }
    ok = ok && (!is_dense || write_all_at(fd, bytes, size, extent->offset));
    free(bytes);
    return ok;
}

static bool write_part(const struct local_store *local, const struct write *write,
                       const struct placement *placement) {
    const struct extent *to = &placement->to;
    if (write->kind == WRITE_DELETE) {
        return true;
    }
    if (to->offset != placement->from.offset && !move_part(local, placement)) {
        return false;
    }
    if (write->kind == WRITE_SET_BITS) {
        return set_bits(local->fd, write, to);
    }
    bool ok = write_all_at(local->fd, write->bytes.data, write->bytes.size,
                           to->offset + placement->from.size);
    for (size_t i = 0; ok && write->kind == WRITE_PATCH && i < write->size; i++) {
        const struct patch *patch = &write->patches[i];
        ok = write_all_at(local->fd, patch->bytes.data, patch->bytes.size,
                          to->offset + patch->offset);
    }
    return ok;
}

static bool write_and_swap(struct local_store *local, struct commit *commit,
                           const struct directory *next, const struct placement *placements,
                           struct span record, struct error *error) {
    const struct directory *current = table_load(&local->table, commit->shard, error);
    if (!current || current->pointer != commit->stamp) {
        return current != NULL;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < commit->write_count; i++) {
        ok = write_part(local, &commit->writes[i], &placements[i]);
    }
    if (!ok || !write_all_at(local->fd, record.data, record.size, pointer_offset(next->pointer))) {
        return fail_errno(error, "cannot write %s", local->store.description);
    }
    bool has_swapped;
    ok = table_swap(&local->table, commit->shard, commit->stamp, next, &has_swapped, error);
    if (has_swapped) {
        commit->outcome = OUTCOME_DONE;
        commit->stamp = next->pointer;
    }
    return ok;
}

bool local_commit_one(struct local_store *local, struct commit *commit, struct error *error) {
    commit->outcome = OUTCOME_CONFLICT;
    const struct directory *current = table_load(&local->table, commit->shard, error);
    if (!current || current->pointer != commit->stamp) {
        return current != NULL;
    }
    struct directory next = {0};
    directory_copy(&next, current);
    next.head.size = 0;
    buffer_append(&next.head, commit->head.data, commit->head.size);

    struct placement *placements = allocate(commit->write_count, sizeof *placements);
    struct buffer record = {0};
    bool ok = has_sizes(&next, commit, error) &&
              place_parts(local, commit, &next, placements, error) &&
              place_directory(local, &next, &record, error) &&
              write_and_swap(local, commit, &next, placements, buffer_span(&record), error);
    buffer_free(&record);
    free(placements);
    directory_free(&next);
    return ok;
}
