// What concerns an open file as a whole: whether it is still the filter's, syncs, and the mark and
// checksum of an export.
#define XXH_STATIC_LINKING_ONLY // for a state on the stack
#include "store/local/parts.h"

#define ROOT_ID_OFFSET 24
#define SUMMED_PIECE_SIZE (256 * KIB)
#define FIRST_SUMMED_FORMAT 3

// A file that has lost its name was dropped, and one with another id was written over.
bool local_check_file(struct local_store *local, struct error *error) {
    struct stat status;
    char id[sizeof(uint64_t)] = {0};
    if (!local->path) {
        return true;
    }
    if (fstat(local->fd, &status) != 0 || status.st_nlink == 0) {
        return store_fail_replaced(&local->store, error);
    }
    local->table.file_size = (uint64_t)status.st_size;
    if (read_all_at(local->fd, id, sizeof id, ROOT_ID_OFFSET) < 0) {
        return fail_errno(error, "cannot read %s", local->path);
    }
    if (load_u64(id) == 0) {
        return fail_as(error, ERROR_DAMAGED, "it was emptied during this run");
    }
    return load_u64(id) == local->settings.id || store_fail_replaced(&local->store, error);
}

bool local_barrier(struct local_store *local, struct error *error) {
    return !local->space.is_lasting || space_sync(&local->space, error);
}

// Both are 0 in a file that is no export.
struct export_mark {
    uint64_t source_id;
    uint64_t checksum;
};

static bool read_mark(const struct local_store *local, struct export_mark *mark,
                      struct error *error) {
    char bytes[sizeof *mark] = {0};
    bool ok = read_all_at(local->fd, bytes, sizeof bytes, SOURCE_ID_OFFSET) >= 0;
    *mark = (struct export_mark){load_u64(bytes), load_u64(bytes + sizeof(uint64_t))};
    return ok || fail_errno(error, "cannot read %s", local->store.description);
}

static bool write_mark(const struct local_store *local, struct export_mark mark,
                       struct error *error) {
    mark = (struct export_mark){htole64(mark.source_id), htole64(mark.checksum)};
    return write_all_at(local->fd, &mark, sizeof mark, SOURCE_ID_OFFSET) ||
           fail_errno(error, "cannot write %s", local->store.description);
}

// An export that has been written to is a filter in its own right, which no export may replace.
// Its checksum must be off the disk before any other byte changes there.
bool local_note_writing(struct local_store *local, struct error *error) {
    struct export_mark mark = {0};
    local->is_unsynced = true;
    local->has_written =
        (local->has_written || read_mark(local, &mark, error)) &&
        ((mark.source_id | mark.checksum) == 0 ||
         (write_mark(local, (struct export_mark){0}, error) && local_barrier(local, error)));
    return local->has_written;
}

// Sums the whole file, as it would be with this source's id and no checksum in its mark.
static bool sum_file(const struct local_store *local, struct export_mark *mark,
                     struct error *error) {
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    char *piece = allocate(SUMMED_PIECE_SIZE, 1);
    ssize_t size = SUMMED_PIECE_SIZE;
    bool ok = true;
    for (uint64_t done = 0; ok && size == SUMMED_PIECE_SIZE; done += SUMMED_PIECE_SIZE) {
        size = read_all_at(local->fd, piece, SUMMED_PIECE_SIZE, done);
        if (done == 0) {
            store_u64(piece + SOURCE_ID_OFFSET, mark->source_id);
            store_u64(piece + SOURCE_ID_OFFSET + sizeof(uint64_t), 0);
        }
        XXH3_64bits_update(&state, piece, (size_t)MAX(size, 0));
        ok = size >= 0 ? observer_check(local->store.retry->observer, error)
                       : fail_errno(error, "cannot read %s", local->store.description);
    }
    free(piece);
    mark->checksum = XXH3_64bits_digest(&state);
    return ok;
}

bool local_mark_export(struct local_store *local, struct error *error) {
    struct export_mark mark = {.source_id = local->source_id};
    return sum_file(local, &mark, error) && write_mark(local, mark, error);
}

static bool has_checksum(const struct local_store *local, const struct export_mark *mark) {
    return mark->checksum || (mark->source_id && local->settings.format >= FIRST_SUMMED_FORMAT);
}

// The mark is read again after the sum, since a writer may have begun meanwhile.
bool local_verify(struct store *store, struct error *error) {
    struct local_store *local = as_local(store);
    struct export_mark mark;
    bool ok = read_mark(local, &mark, error);
    if (!ok || !has_checksum(local, &mark)) {
        return ok;
    }
    struct export_mark summed = mark;
    return sum_file(local, &summed, error) && read_mark(local, &mark, error) &&
           (mark.checksum == summed.checksum || !has_checksum(local, &mark) ||
            fail_as(error, ERROR_DAMAGED, "the file has changed since it was exported"));
}
