// The life of a local file: finding, making, publishing and dropping it.
#include "store/local_parts.h"

#include "base/clock.h"
#include "base/codec.h"
#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_file(struct local_store *local) {
    if (local->temporary.size > 0) {
        unlink(local->temporary.data);
    }
    buffer_free(&local->temporary);
    space_forget_gaps(&local->space);
    table_close(&local->table);
    free(local->turns);
    local->turns = NULL;
    if (local->fd >= 0) {
        close(local->fd);
    }
    local->fd = -1;
    local->has_written = false;
}

static bool open_table(struct local_store *local, struct error *error) {
    uint32_t shard_count = local->store.settings.shard_count;
    local->turns = allocate(shard_count, sizeof *local->turns);
    local->space.table = &local->table;
    return table_open(&local->table, local->fd, local->store.description, shard_count,
                      local->is_writable, error);
}

static bool read_root(struct local_store *local, struct settings *settings, uint64_t *source_id,
                      struct error *error) {
    struct stat status;
    if (fstat(local->fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        return fail(error, "%s is not a regular file", local->path);
    }
    char header[POINTERS_OFFSET] = {0};
    ssize_t size = read_all_at(local->fd, header, sizeof header, 0);
    if (size < 0) {
        return fail_errno(error, "cannot read %s", local->path);
    }
    if (size == 0) {
        return fail_as(error, ERROR_DAMAGED, "the file is empty");
    }
    struct span root = {header, size < ROOT_SIZE ? (size_t)size : ROOT_SIZE};
    if (!root_has_magic(root)) {
        return fail(error, "%s is not a bfdedup filter, and is left as it is", local->path);
    }
    if (!store_decode_root(&local->store, root, settings, error)) {
        return false;
    }
    *source_id = load_u64(header + SOURCE_ID_OFFSET);
    local->table.file_size = (uint64_t)status.st_size;
    return true;
}

static bool find(struct store *store, struct finding *finding, struct error *error) {
    struct local_store *local = as_local(store);
    close_file(local);
    *finding = (struct finding){FOUND_NOTHING, 0};
    if (!local->path) {
        return true;
    }
    int access = local->is_writable && !local->source_id ? O_RDWR : O_RDONLY;
    local->fd = open(local->path, access | O_CLOEXEC | O_NONBLOCK);
    if (local->fd < 0) {
        return errno == ENOENT || fail_errno(error, "cannot open %s", local->path);
    }
    uint64_t source_id = 0;
    if (!read_root(local, &store->settings, &source_id, error)) {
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
    if (store->settings.state != FILTER_READY) {
        return fail_as(error, ERROR_DAMAGED, "it was never finished");
    }
    finding->kind = FOUND_FILTER;
    return open_table(local, error);
}

bool local_check_file(struct local_store *local, struct error *error) {
    if (!local->path) {
        return true;
    }
    struct stat status;
    struct settings settings = {0};
    uint64_t source_id = 0;
    bool is_same = fstat(local->fd, &status) == 0 && status.st_nlink > 0 &&
                   read_root(local, &settings, &source_id, error) &&
                   settings.id == local->store.settings.id;
    return is_same ||
           fail_as(error, ERROR_DAMAGED, "it was dropped, replaced or emptied during this run");
}

static bool write_root(struct local_store *local, struct error *error) {
    struct buffer header = {0};
    root_encode(&local->store.settings, &header);
    put_u64(&header, local->source_id);
    bool ok = write_all_at(local->fd, header.data, header.size, 0) ||
              fail_errno(error, "cannot write %s", local->store.description);
    buffer_free(&header);
    return ok;
}

// The file is built under another name, so that nobody ever opens half a filter.
static bool begin(struct store *store, bool *is_ours, struct error *error) {
    struct local_store *local = as_local(store);
    close_file(local);
    if (local->path) {
        buffer_printf(&local->temporary, "%s.%08" PRIx32 ".tmp", local->path,
                      (uint32_t)random_id());
        local->fd = open(local->temporary.data, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } else {
        local->fd = open_scratch_file();
    }
    if (local->fd < 0) {
        local->temporary.size = 0;
        return fail_errno(error, "cannot create %s", store->description);
    }
    *is_ours = true;
    struct stat replaced;
    if (local->path && local->source_id && stat(local->path, &replaced) == 0) {
        fchmod(local->fd, replaced.st_mode & ACCESSPERMS);
    }
    errno = posix_fallocate(local->fd, 0, (off_t)table_data_start(store->settings.shard_count));
    return (errno == 0 || fail_errno(error, "cannot create %s", store->description)) &&
           write_root(local, error) && open_table(local, error);
}

static bool flush(struct store *store, struct error *error) {
    struct local_store *local = as_local(store);
    if (!local->has_written || !local->path) {
        return true;
    }
    local->has_written = false;
    return space_trim(&local->space, error) &&
           (fdatasync(local->fd) == 0 || fail_errno(error, "cannot save %s", store->description));
}

static bool give_name(struct local_store *local) {
    const char *from = local->temporary.data;
    if (renameat2(AT_FDCWD, from, AT_FDCWD, local->path, local->source_id ? 0 : RENAME_NOREPLACE) ==
        0) {
        return true;
    }
    return errno == EINVAL && link(from, local->path) == 0 && unlink(from) == 0;
}

static bool publish(struct store *store, bool *is_ours, struct error *error) {
    struct local_store *local = as_local(store);
    bool holds_history = store->settings.state == FILTER_IMPORTING;
    store->settings.state = FILTER_READY;
    if (!write_root(local, error) || (holds_history && !flush(store, error))) {
        return false;
    }
    *is_ours = !local->path || give_name(local);
    if (*is_ours) {
        buffer_free(&local->temporary);
    }
    return *is_ours || errno == EEXIST || fail_errno(error, "cannot create %s", local->path);
}

static bool abandon(struct store *store, struct error *error) {
    (void)error;
    close_file(as_local(store));
    return true;
}

static bool drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error) {
    (void)takes_bitmap;
    struct local_store *local = as_local(store);
    struct finding finding;
    if (find(store, &finding, error)) {
        if (finding.kind == FOUND_NOTHING) {
            return true;
        }
    } else if (error->kind != ERROR_DAMAGED) {
        return false;
    }
    char *target = realpath(local->path, NULL);
    *has_dropped = target && unlink(target) == 0;
    bool ok = *has_dropped || fail_errno(error, "cannot remove %s", local->path);
    free(target);
    return ok;
}

static int64_t now(struct store *store) {
    (void)store;
    return clock_wall();
}

// A full disk shows when room is reserved, and nothing evicts from a file.
static bool survey(struct store *store, struct survey *result, struct error *error) {
    (void)store;
    (void)error;
    *result = (struct survey){0};
    return true;
}

static void close_store(struct store *store) {
    close_file(as_local(store));
    buffer_free(&as_local(store)->description);
    free(store);
}

static const struct store_operations operations = {
    .find = find,
    .begin = begin,
    .publish = publish,
    .abandon = abandon,
    .drop = drop,
    .read_heads = local_read_heads,
    .read_ranges = local_read_ranges,
    .commit = local_commit,
    .now = now,
    .survey = survey,
    .flush = flush,
    .close = close_store,
};

struct store *local_store_open(const char *path, bool is_writable) {
    struct local_store *local = allocate(1, sizeof *local);
    *local = (struct local_store){.path = path, .is_writable = is_writable, .fd = -1};
    buffer_printf(&local->description, "filter %s", path ? path : "for scratch work in $TMPDIR");
    local->store.operations = &operations;
    local->store.description = local->description.data;
    return &local->store;
}

struct store *local_store_scratch(void) {
    return local_store_open(NULL, true);
}

struct store *local_store_export(const char *path, uint64_t source_id) {
    struct store *store = local_store_open(path, true);
    as_local(store)->source_id = source_id;
    return store;
}
