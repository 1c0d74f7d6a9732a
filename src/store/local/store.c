// The life of a local file: finding, making, publishing and dropping it. And reading from it.
#include "store/local/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROOT_SHARD_COUNT_OFFSET 16
#define NO_REPLACING 1 // RENAME_NOREPLACE

// Each bit may touch a page of its own, which counts as the process's memory until it is unmapped.
#define BITS_PER_MAPPING 4096

// A file that was never published is removed.
static void close_file(struct store *store) {
    struct local_store *local = as_local(store);
    if (local->temporary.size > 0) {
        unlink(local->temporary.data);
    }
    buffer_free(&local->temporary);
    table_close(&local->table);
    if (local->fd >= 0) {
        close(local->fd);
    }
    local->fd = -1;
    space_free(&local->space);
    local->has_written = local->is_unsynced = false;
    local->turnover = local->reserve_end = 0;
    local->last_read = local->earlier_read = local->synced = (struct journal_cursor){0};
}

static bool read_root(struct local_store *local, uint64_t *source_id, struct error *error) {
    struct stat status;
    if (fstat(local->fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        return fail(error, "%s is not a regular file", local->name);
    }
    if (local->path && !local->source_id) {
        local->store.file_status = status;
    }
    char start[POINTERS_OFFSET] = {0};
    ssize_t size = read_all_at(local->fd, start, sizeof start, 0);
    if (size < 0) {
        return fail_errno(error, "cannot read %s", local->name);
    }
    if (size == 0) {
        return fail_as(error, ERROR_DAMAGED, "the file is empty");
    }
    if (!root_has_magic((struct span){start, (size_t)size})) {
        return fail(error, "%s is not a bfdedup filter, and is left as it is", local->name);
    }
    *source_id = load_u64(start + SOURCE_ID_OFFSET);
    // The root's first part has a fixed size, and tells where the rest is.
    char root[ROOT_SIZE + IGNORED_PARAMS_SIZE] = {0};
    memcpy(root, start, ROOT_SIZE);
    read_all_at(local->fd, root + ROOT_SIZE, IGNORED_PARAMS_SIZE - 1,
                table_params_offset(load_u32(root + ROOT_SHARD_COUNT_OFFSET)));
    struct span record = {root, MIN((size_t)size, ROOT_SIZE) + strlen(root + ROOT_SIZE)};
    return store_decode_root(&local->store, record, &local->settings, error);
}

static bool find(struct store *store, struct finding *finding, struct error *error) {
    struct local_store *local = as_local(store);
    close_file(store);
    *finding = (struct finding){.kind = FOUND_NOTHING};
    if (!local->path && local->is_writable) {
        return true;
    }
    int access = local->is_writable && !local->source_id ? O_RDWR : O_RDONLY;
    local->fd = local->path ? open(local->path, access | O_CLOEXEC | O_NONBLOCK)
                            : fcntl(local->given_fd, F_DUPFD_CLOEXEC, 0);
    if (local->fd < 0) {
        return errno == ENOENT || fail_errno(error, "cannot open %s", local->name);
    }
    uint64_t source_id = 0;
    if (!read_root(local, &source_id, error)) {
        // An empty file, as from mktemp, has nothing that an export could destroy.
        return local->source_id && error->kind == ERROR_DAMAGED && !lseek(local->fd, 0, SEEK_END);
    }
    if (local->source_id) {
        return source_id == local->source_id ||
               fail(error,
                    "%s is never overwritten: it holds another filter, or was written to after "
                    "its export",
                    local->path);
    }
    // Only a file that never got its name is in any other state.
    if (local->settings.state != FILTER_READY && local->settings.state != FILTER_UPGRADING) {
        return fail_as(error, ERROR_DAMAGED, "it was never finished");
    }
    *finding = (struct finding){FOUND_FILTER, .settings = local->settings};
    local->space.is_lasting = local->path != NULL;
    return table_open(&local->table, local->fd, store->description, local->settings.shard_count,
                      local->is_writable, error);
}

static bool sync_file(struct store *store, struct error *error) {
    struct local_store *local = as_local(store);
    if (!local->is_unsynced || !local->space.is_lasting) {
        return true;
    }
    if (!local_barrier(local, error)) {
        return false;
    }
    local->is_unsynced = false;
    local_note_synced(local);
    return true;
}

// The root's first part lies in one sector, so a change of state is all or nothing.
static bool put_root(struct local_store *local, const struct settings *settings,
                     struct error *error) {
    struct buffer root = {0};
    root_encode(settings, &root);
    local->settings = *settings;
    bool ok = (write_all_at(local->fd, root.data, ROOT_SIZE, 0) &&
               write_all_at(local->fd, root.data + ROOT_SIZE, root.size - ROOT_SIZE,
                            table_params_offset(settings->shard_count))) ||
              fail_errno(error, "cannot write %s", local->store.description);
    buffer_free(&root);
    return ok;
}

// The link itself stays, also if it leads to nothing yet. open() has allowed it already.
static const char *follow_links(struct local_store *local) {
    struct buffer *target = &local->target;
    target->size = 0;
    buffer_printf(target, "%s", local->path);
    char link[PATH_MAX];
    for (ssize_t size, count = 0;
         count < MAXSYMLINKS && (size = readlink(target->data, link, sizeof link)) > 0; count++) {
        const char *slash = strrchr(target->data, '/');
        target->size = slash && link[0] != '/' ? (size_t)(slash + 1 - target->data) : 0;
        buffer_printf(target, "%.*s", (int)size, link);
    }
    return target->data;
}

// An export that replaces a file takes its rights. No copy has more than its source, to which a
// group of another name is just others.
static bool limit_rights(const struct local_store *local) {
    const struct stat *source = &local->store.file_status;
    struct stat own;
    if (local->source_id && stat(local->path, &own) == 0 && !copy_permissions(local->fd, &own)) {
        return false;
    }
    if (fstat(local->fd, &own) != 0) {
        return false;
    }
    mode_t group =
        source->st_mode & (own.st_gid == source->st_gid ? S_IRWXG : source->st_mode << 3);
    mode_t allowed = S_IRWXU | (group & S_IRWXG) | (source->st_mode & S_IRWXO);
    return !source->st_mode || fchmod(local->fd, own.st_mode & allowed) == 0 || errno == EPERM;
}

// The file is built under another name, so that nobody ever opens half a filter.
static bool begin(struct store *store, const struct settings *settings, struct error *error) {
    struct local_store *local = as_local(store);
    close_file(store);
    if (local->path) {
        buffer_printf(&local->temporary, "%s.%08" PRIx32 ".tmp", follow_links(local),
                      (uint32_t)random_id());
        mode_t mode =
            store->file_status.st_mode ? (store->file_status.st_mode & 0666) | 0600 : 0666;
        local->fd = open(local->temporary.data, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } else {
        local->fd =
            store->is_scratch ? open_scratch_file() : fcntl(local->given_fd, F_DUPFD_CLOEXEC, 0);
    }
    if (local->fd < 0) {
        local->temporary.size = 0;
    }
    if (local->fd < 0 || (local->path && !limit_rights(local)) ||
        (errno = posix_fallocate(local->fd, 0, (off_t)table_data_start(settings->shard_count)))) {
        return fail_errno(error, "cannot create %s", store->description);
    }
    return put_root(local, settings, error) &&
           table_open(&local->table, local->fd, store->description, settings->shard_count, true,
                      error);
}

// Not every C library has renameat2(), and not every file system its flag.
static bool give_name(struct local_store *local) {
    const char *from = local->temporary.data;
    if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, local->target.data,
                local->source_id ? 0 : NO_REPLACING) == 0) {
        return true;
    }
    return errno == EINVAL && link(from, local->target.data) == 0 && unlink(from) == 0;
}

// A directory that may be written but not read, or whose file system has no such call, is let be.
static bool save_name(const char *path, struct error *error) {
    int fd = open(dirname(strdupa(path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = fd < 0 || fsync(fd) == 0 || errno == EINVAL ||
              fail_errno(error, "cannot save the name %s", path);
    close(fd);
    return ok;
}

static bool publish(struct local_store *local, bool *is_ours, struct error *error) {
    if (fdatasync(local->fd) != 0) {
        return fail_errno(error, "cannot save %s", local->store.description);
    }
    if (!give_name(local)) {
        *is_ours = false;
        return errno == EEXIST || fail_errno(error, "cannot create %s", local->path);
    }
    buffer_free(&local->temporary);
    local->has_written = local->is_unsynced = false;
    local->turnover = 0;
    local->space.is_lasting = true;
    return save_name(local->target.data, error);
}

// Two that upgrade a file at once write the same roots, and either may have the last word.
static bool write_root(struct store *store, const struct settings *settings, bool *is_ours,
                       struct error *error) {
    struct local_store *local = as_local(store);
    *is_ours = true;
    if (root_begins_filter(settings)) {
        return begin(store, settings, error);
    }
    if ((!local->space.is_lasting && !local_trim(store, error)) ||
        !local_note_writing(local, error) || !local_barrier(local, error) ||
        !put_root(local, settings, error) ||
        (local->source_id && !local_mark_export(local, error))) {
        return false;
    }
    return local->temporary.size > 0 ? publish(local, is_ours, error) : local_barrier(local, error);
}

static bool drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error) {
    (void)takes_bitmap;
    struct local_store *local = as_local(store);
    struct finding finding;
    bool is_whole = find(store, &finding, error);
    if (is_whole ? finding.kind == FOUND_NOTHING : error->kind != ERROR_DAMAGED) {
        return is_whole;
    }
    *has_dropped = unlink(follow_links(local)) == 0;
    return *has_dropped || fail_errno(error, "cannot remove %s", local->path);
}

static bool mend(struct store *store, struct error *error) {
    struct local_store *local = as_local(store);
    return local_check_file(local, error) && local_note_writing(local, error) &&
           table_mend(&local->table, error);
}

static bool read_heads(struct store *store, struct head_read *reads, size_t count,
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
        read->stamp = directory->head.size ? directory->pointer : 0;
        read->record.size = 0;
        buffer_append(&read->record, directory->head.data, directory->head.size);
    }
    return true;
}

static bool read_from(const struct local_store *local, const struct extent *extent,
                      struct range_read *read, struct error *error) {
    size_t size = extent->size > read->offset ? MIN(read->size, extent->size - read->offset) : 0;
    ssize_t count = read_all_at(local->fd, read->data, size, extent->offset + read->offset);
    read->is_short = (size_t)count < read->size;
    if (read->part >= PART_BITMAP && read->offset + size == extent->size) {
        char mark[END_MARK_SIZE] = {0};
        read_all_at(local->fd, mark, sizeof mark, extent->offset + extent->size);
        read->is_short |= load_u64(mark) != local->settings.id;
    }
    return count >= 0 || fail_errno(error, "cannot read %s", local->store.description);
}

// A part can move while it is read, and its old place be given to another. So the reads from one
// part are repeated if it does not lie in the same place after them.
static bool read_ranges(struct store *store, struct range_read *reads, size_t count,
                        struct error *error) {
    struct local_store *local = as_local(store);
    struct extent extent = {0};
    for (size_t first = 0, next = 0; first < count;) {
        const struct directory *directory = table_load(&local->table, reads[first].shard, error);
        if (!directory) {
            return false;
        }
        const struct extent *present = directory_find(directory, reads[first].part);
        if (next > first && present->offset == extent.offset) {
            first = next;
            continue;
        }
        extent = *present;
        for (next = first; next < count && reads[next].shard == reads[first].shard &&
                           reads[next].part == reads[first].part;
             next++) {
            if (!read_from(local, &extent, &reads[next], error)) {
                return false;
            }
        }
    }
    return true;
}

// The bitmap of a published filter never moves, and an atomic OR needs no pin.
static bool set_bits(struct store *store, const uint32_t *offsets, size_t count,
                     struct error *error) {
    struct local_store *local = as_local(store);
    const struct directory *directory = table_load(&local->table, 0, error);
    if (!directory || !local_note_writing(local, error)) {
        return false;
    }
    const struct extent *bitmap = directory_find(directory, PART_BITMAP);
    bool ok = bitmap->size == bitmap_size(&local->settings) ||
              fail_part_damaged(error, &local->settings, 0, PART_BITMAP);
    for (size_t first = 0; ok && first < count; first += BITS_PER_MAPPING) {
        ok = table_set_bits(&local->table, bitmap, offsets + first,
                            MIN(count - first, BITS_PER_MAPPING), error);
    }
    return ok;
}

static void close_store(struct store *store) {
    close_file(store);
    buffer_free(&as_local(store)->description);
    buffer_free(&as_local(store)->target);
    free(store);
}

// A full disk shows when room is reserved, and nothing evicts from a file: it has no config.
static const struct store_operations operations = {
    .find = find,
    .write_root = write_root,
    .abandon = close_file,
    .drop = drop,
    .read_heads = read_heads,
    .read_ranges = read_ranges,
    .commit = local_commit,
    .exchange = local_exchange,
    .set_bits = set_bits,
    .close = close_store,
    .sync = sync_file,
    .trim = local_trim,
    .verify = local_verify,
    .mend = mend,
    .clear_shard = local_clear_shard,
};

static struct store *open_store(struct local_store fields, struct retry *retry) {
    struct local_store *local = allocate(1, sizeof *local);
    *local = fields;
    local->fd = -1;
    local->space.table = &local->table;
    buffer_printf(&local->description, "filter %s",
                  local->name ? local->name : "for scratch work in $TMPDIR");
    local->store =
        (struct store){&operations, local->description.data, retry, .is_scratch = !local->name};
    return &local->store;
}

struct store *local_store_open(const char *path, bool is_writable, struct retry *retry) {
    return open_store((struct local_store){.path = path, .name = path, .is_writable = is_writable},
                      retry);
}

struct store *local_store_export(const char *path, uint64_t source_id, struct retry *retry) {
    struct store *store = local_store_open(path, true, retry);
    as_local(store)->source_id = source_id;
    return store;
}

struct store *local_store_on(int fd, const char *name, uint64_t source_id, struct retry *retry) {
    struct local_store fields = {
        .name = name, .given_fd = fd, .is_writable = source_id != 0, .source_id = source_id};
    return open_store(fields, retry);
}
