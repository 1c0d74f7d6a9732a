// Reads from the shards of a local file.
#include "store/local/parts.h"

#include "base/file.h"

#include <sys/param.h>

bool local_read_heads(struct store *store, struct head_read *reads, size_t count,
                      struct error *error) {
    struct local_store *local = as_local(store);
    if (!local_check_file(local, error)) {
        return false;
    }
    for (struct head_read *read = reads; read < reads + count; read++) {
        const struct directory *directory = table_load(&local->table, read->shard, error);
        if (!directory) {
            return false;
        }
        read->stamp = directory->pointer;
        read->record.size = 0;
        buffer_append(&read->record, directory->head.data, directory->head.size);
    }
    return true;
}

static bool has_end_mark(const struct local_store *local, const struct extent *extent) {
    char mark[END_MARK_SIZE];
    return read_all_at(local->fd, mark, sizeof mark, extent->offset + extent->size) ==
               sizeof mark &&
           load_u64(mark) == local->settings.id;
}

static bool read_from(const struct local_store *local, const struct extent *extent,
                      struct range_read *read, struct error *error) {
    size_t size = extent->size > read->offset ? MIN(read->size, extent->size - read->offset) : 0;
    ssize_t count = read_all_at(local->fd, read->data, size, extent->offset + read->offset);
    bool reaches_mark = read->part >= PART_BITMAP && read->offset + size == extent->size;
    read->is_short = (size_t)count < read->size || (reaches_mark && !has_end_mark(local, extent));
    return count >= 0 || fail_errno(error, "cannot read %s", local->store.description);
}

static bool locate(struct local_store *local, const struct range_read *read, struct extent *extent,
                   struct error *error) {
    const struct directory *directory = table_load(&local->table, read->shard, error);
    const struct extent *found = directory ? directory_find(directory, read->part) : NULL;
    *extent = found ? *found : (struct extent){0};
    return directory != NULL;
}

// A part can move while it is read, and its old place be given to another.
static bool read_range(struct local_store *local, struct range_read *read, struct error *error) {
    struct extent before;
    struct extent after;
    if (!locate(local, read, &after, error)) {
        return false;
    }
    do {
        before = after;
        if (!read_from(local, &before, read, error) || !locate(local, read, &after, error)) {
            return false;
        }
    } while (after.offset != before.offset);
    return true;
}

bool local_read_ranges(struct store *store, struct range_read *reads, size_t count,
                       struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = read_range(as_local(store), &reads[i], error);
    }
    return ok;
}
