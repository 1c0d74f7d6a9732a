// The table of a local file, and the directories that it points to (see parts.h).
#include "store/local/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_OFFSET (EXTENT_ALIGNMENT << (63 - SEQUENCE_BITS))
#define MAX_DIRECTORY_SIZE (16 * MIB)

// Beside a directory's count of parts. It makes release 1 refuse the directory: that knows nothing
// of the journal, and would take its room for free.
#define FORMAT_2_FLAG (1U << 31)

// Touching the mapping of a file that someone has cut short raises SIGBUS, which then leads here.
static _Thread_local sigjmp_buf *volatile bus_error_exit;

static void on_bus_error(int number) {
    sigjmp_buf *exit = bus_error_exit;
    bus_error_exit = NULL;
    if (exit) {
        siglongjmp(*exit, 1);
    }
    signal(number, SIG_DFL);
    raise(number);
}

static bool fail_cut_short(struct error *error) {
    return fail_as(error, ERROR_DAMAGED, "the file is cut short");
}

uint64_t table_params_offset(uint32_t shard_count) {
    return POINTERS_OFFSET + ((uint64_t)shard_count + 1) * sizeof(uint64_t);
}

// Format 1 began its extents at the same place, whatever the shard count.
uint64_t table_data_start(uint32_t shard_count) {
    return roundup(table_params_offset(shard_count) + IGNORED_PARAMS_SIZE, 4 * KIB);
}

// Only a writer maps the table. On overlayfs a reader's mapping would stay with the lower layer's
// file after another process had written to it, while reads follow the copy.
bool table_open(struct table *table, int fd, const char *description, uint32_t shard_count,
                bool is_writable, struct error *error) {
    size_t size = table_data_start(shard_count);
    char *mapping =
        is_writable ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
    if (mapping == MAP_FAILED) {
        return fail_errno(error, "cannot map %s", description);
    }
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error, .sa_flags = SA_NODEFER},
              NULL);
    *table = (struct table){fd, description, shard_count + 1, size, .mapping = mapping};
    table->directories = allocate(table->count, sizeof *table->directories);
    return true;
}

void table_close(struct table *table) {
    if (table->mapping) {
        munmap(table->mapping, table->data_start);
    }
    for (uint32_t shard = 0; shard < table->count; shard++) {
        directory_free(&table->directories[shard]);
    }
    free(table->directories);
    *table = (struct table){0};
}

// Reads a pointer into *value. With `next`, it also replaces one that is *value already.
// A reader can get half of an old pointer and half of a new one, which no directory then matches.
static bool access_pointer(const struct table *table, uint32_t shard, uint64_t *value,
                           const uint64_t *next, struct error *error) {
    size_t offset = POINTERS_OFFSET + shard * sizeof(uint64_t);
    uint64_t stored = htole64(*value);
    sigjmp_buf exit;
    if (!table->mapping) {
        if (read_all_at(table->fd, &stored, sizeof stored, offset) != sizeof stored) {
            return fail_cut_short(error);
        }
    } else if (sigsetjmp(exit, 0) == 0) {
        uint64_t *cell = (uint64_t *)(table->mapping + offset);
        bus_error_exit = &exit;
        __atomic_thread_fence(__ATOMIC_SEQ_CST); // after a write that this is to vouch for
        stored = next ? __sync_val_compare_and_swap(cell, stored, htole64(*next))
                      : __atomic_load_n(cell, __ATOMIC_SEQ_CST);
        bus_error_exit = NULL;
    } else {
        return fail_cut_short(error);
    }
    *value = le64toh(stored);
    return true;
}

bool table_read_pointer(const struct table *table, uint32_t shard, uint64_t *pointer,
                        struct error *error) {
    *pointer = 0;
    return access_pointer(table, shard, pointer, NULL, error);
}

bool table_swap(struct table *table, uint32_t shard, uint64_t expected, uint64_t next,
                bool *has_swapped, struct error *error) {
    uint64_t found = expected;
    bool ok = access_pointer(table, shard, &found, &next, error);
    *has_swapped = ok && found == expected;
    return ok;
}

bool table_set_bits(const struct table *table, const struct extent *bitmap, const uint32_t *offsets,
                    size_t count, struct error *error) {
    unsigned char *file =
        mmap(NULL, extent_end(bitmap), PROT_READ | PROT_WRITE, MAP_SHARED, table->fd, 0);
    if (file == MAP_FAILED) {
        return fail_errno(error, "cannot map %s", table->description);
    }
    sigjmp_buf exit;
    if (sigsetjmp(exit, 0) != 0) {
        munmap(file, extent_end(bitmap));
        return fail_cut_short(error);
    }
    bus_error_exit = &exit;
    for (size_t i = 0; i < count; i++) {
        __sync_fetch_and_or(&file[bitmap->offset + offsets[i] / 8], bitmap_mask(offsets[i]));
    }
    bus_error_exit = NULL;
    munmap(file, extent_end(bitmap));
    return true;
}

uint64_t pointer_offset(uint64_t pointer) {
    return ((pointer & ~POINTER_FROZEN) >> SEQUENCE_BITS) * EXTENT_ALIGNMENT;
}

void directory_encode(const struct directory *directory, struct buffer *record) {
    record->size = 0;
    put_u32(record, 0);
    put_u32(record, (uint32_t)extent_count(directory) | FORMAT_2_FLAG);
    put_u64(record, directory->pointer);
    put_u64(record, directory->pair.offset);
    put_u64(record, directory->pair.capacity);
    for (size_t i = 0; i < extent_count(directory); i++) {
        const struct extent *extent = extent_at(directory, i);
        put_u32(record, extent->part);
        put_u64(record, extent->offset);
        put_u64(record, extent->capacity);
        put_u64(record, extent->size);
    }
    buffer_append(record, directory->head.data, directory->head.size);
    store_u32(record->data, (uint32_t)(record->size + sizeof(uint64_t)));
    put_checksum(record);
}

static bool is_in_bounds(const struct table *table, const struct extent *extent) {
    return extent->offset >= table->data_start && extent->offset < MAX_OFFSET &&
           extent->offset % EXTENT_ALIGNMENT == 0 && extent->capacity < MAX_OFFSET &&
           extent->capacity % EXTENT_ALIGNMENT == 0 && extent->size < extent->capacity;
}

static int compare_parts(const void *a, const void *b) {
    uint32_t first = ((const struct extent *)a)->part;
    uint32_t second = ((const struct extent *)b)->part;
    return (first > second) - (first < second);
}

static bool decode(const struct table *table, struct span record, uint64_t pointer,
                   struct directory *directory) {
    struct cursor cursor;
    if (!cursor_open(record, &cursor)) {
        return false;
    }
    take_u32(&cursor);
    uint32_t count = take_u32(&cursor) & ~FORMAT_2_FLAG;
    bool ok = take_u64(&cursor) == (pointer & ~POINTER_FROZEN);
    struct extent *pair = &directory->pair;
    pair->offset = take_u64(&cursor);
    pair->capacity = take_u64(&cursor);
    uint64_t place = pointer_offset(pointer) - pair->offset;
    ok = ok && is_in_bounds(table, pair) && pair->capacity / 2 % EXTENT_ALIGNMENT == 0 &&
         (place == 0 || place == pair->capacity / 2);

    directory->extents.size = directory->head.size = 0;
    directory->end = extent_end(pair);
    bool is_sorted = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        struct extent *extent = buffer_extend(&directory->extents, sizeof *extent);
        extent->part = take_u32(&cursor);
        extent->offset = take_u64(&cursor);
        extent->capacity = take_u64(&cursor);
        extent->size = take_u64(&cursor);
        ok = is_in_bounds(table, extent);
        directory->end = MAX(directory->end, extent_end(extent));
        is_sorted &= i == 0 || extent[-1].part < extent->part;
    }
    if (!is_sorted) {
        qsort(directory->extents.data, extent_count(directory), sizeof *pair, compare_parts);
    }
    buffer_append(&directory->head, cursor.rest.data, cursor.rest.size);
    return ok && !cursor.is_overrun;
}

static bool fail_directory(const struct table *table, uint32_t shard, const char *fault,
                           struct error *error) {
    return fail_head_damaged(error, &(struct settings){.shard_count = table->count - 1}, shard,
                             fault);
}

static bool read_directory(struct table *table, uint32_t shard, uint64_t pointer,
                           struct error *error) {
    char first[KIB];
    ssize_t count = read_all_at(table->fd, first, sizeof first, pointer_offset(pointer));
    size_t size = count >= (ssize_t)sizeof(uint32_t) ? MIN(load_u32(first), MAX_DIRECTORY_SIZE) : 0;
    struct buffer rest = {0};
    if (size > sizeof first) {
        count = read_all_at(table->fd, buffer_extend(&rest, size), size, pointer_offset(pointer));
    }
    struct directory *directory = &table->directories[shard];
    struct span record = {rest.data ? rest.data : first, size};
    bool ok = count >= (ssize_t)size && decode(table, record, pointer, directory);
    directory->pointer = ok ? pointer : 0;
    table->load_count++;
    buffer_free(&rest);
    if (count < 0) {
        return fail_errno(error, "cannot read %s", table->description);
    }
    return ok || fail_directory(table, shard, "missing or malformed", error);
}

uint64_t table_measure(struct table *table) {
    off_t size = lseek(table->fd, 0, SEEK_END);
    table->file_size = (uint64_t)MAX(size, 0);
    return table->file_size;
}

static bool check_size(struct table *table, uint32_t shard, struct error *error) {
    uint64_t end = table->directories[shard].end;
    return end <= table->file_size || end <= table_measure(table) ||
           fail_directory(table, shard, "of no use, since the file is cut short", error);
}

const struct directory *table_load(struct table *table, uint32_t shard, struct error *error) {
    struct directory *directory = &table->directories[shard];
    // A directory that fails its checks was being replaced, unless its pointer stays put.
    for (uint64_t failed = 0, pointer = 0;; failed = pointer) {
        if (!table_read_pointer(table, shard, &pointer, error)) {
            return NULL;
        }
        if (pointer == 0) {
            directory_free(directory);
            return directory;
        }
        if (pointer == failed) {
            return NULL;
        }
        if ((pointer == directory->pointer || read_directory(table, shard, pointer, error)) &&
            check_size(table, shard, error)) {
            return directory;
        }
    }
}

bool table_allocate(const struct table *table, uint64_t offset, uint64_t size,
                    struct error *error) {
    do {
        errno = posix_fallocate(table->fd, (off_t)offset, (off_t)size);
    } while (errno == EINTR);
    return errno == 0 || fail_errno(error, "cannot extend %s", table->description);
}

static bool lengthen(struct table *table, uint64_t end, struct error *error) {
    uint64_t size = table_measure(table);
    return end <= size || table_allocate(table, size, end - size, error);
}

// A directory that only fails because it is being replaced is safe, since the swap then fails too.
bool table_mend(struct table *table, struct error *error) {
    bool ok = lengthen(table, table->data_start, error);
    for (uint32_t shard = 0; ok && shard < table->count; shard++) {
        uint64_t pointer = 0;
        ok = table_read_pointer(table, shard, &pointer, error);
        if (ok && pointer) {
            ok = read_directory(table, shard, pointer, error)
                     ? lengthen(table, table->directories[shard].end, error)
                     : error->kind == ERROR_DAMAGED &&
                           table_swap(table, shard, pointer, 0, &(bool){false}, error);
        }
    }
    return ok;
}

void directory_free(struct directory *directory) {
    buffer_free(&directory->extents);
    buffer_free(&directory->head);
    *directory = (struct directory){0};
}

const struct extent *directory_find(const struct directory *directory, uint32_t part) {
    static const struct extent none;
    const struct extent *found =
        extent_count(directory) == 0
            ? NULL
            : bsearch(&(struct extent){.part = part}, directory->extents.data,
                      extent_count(directory), sizeof none, compare_parts);
    return found ? found : &none;
}
