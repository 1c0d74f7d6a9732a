#include "store/local/table.h"

#include "base/codec.h"
#include "base/file.h"
#include "base/memory.h"

#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#define SEQUENCE_BITS 24
#define MAX_OFFSET (EXTENT_ALIGNMENT << (63 - SEQUENCE_BITS))
#define MAX_DIRECTORY_SIZE (4 * MIB)
#define MAX_EXTENTS (MAX_LAYERS + PART_FIRST_LAYER)

// Beside a directory's count of parts. It makes release 1 refuse the directory: that knows nothing
// of the journal, and would take its room for free.
#define FORMAT_2_FLAG (1U << 31)

// Touching the mapping of a file that someone has cut short raises SIGBUS.
static _Thread_local sigjmp_buf *volatile bus_error_exit;

static void on_bus_error(int number) {
    if (bus_error_exit) {
        siglongjmp(*bus_error_exit, 1);
    }
    signal(number, SIG_DFL);
    raise(number);
}

static bool fail_cut_short(struct error *error) {
    return fail_as(error, ERROR_DAMAGED, "the file is cut short");
}

bool touch_mapping(void (*touch)(void *context), void *context, struct error *error) {
    sigjmp_buf exit;
    if (sigsetjmp(exit, 0)) {
        bus_error_exit = NULL;
        return fail_cut_short(error);
    }
    bus_error_exit = &exit;
    touch(context);
    bus_error_exit = NULL;
    return true;
}

// Its values are little-endian.
struct pointer_access {
    uint64_t *cell;
    uint64_t seen;
    uint64_t next;
};

static void load_pointer(void *context) {
    struct pointer_access *access = context;
    __atomic_thread_fence(__ATOMIC_SEQ_CST); // after a write to the file that this is to vouch for
    access->seen = __atomic_load_n(access->cell, __ATOMIC_SEQ_CST);
}

static void swap_pointer(void *context) {
    struct pointer_access *access = context;
    __atomic_compare_exchange_n(access->cell, &access->seen, access->next, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
}

static uint64_t *pointer_cell(const struct table *table, uint32_t shard) {
    return (uint64_t *)(table->mapping + POINTERS_OFFSET) + shard;
}

uint64_t table_params_offset(uint32_t shard_count) {
    return POINTERS_OFFSET + ((uint64_t)shard_count + 1) * sizeof(uint64_t);
}

// For every shard count this is where format 1 began, too.
uint64_t table_data_start(uint32_t shard_count) {
    return roundup(table_params_offset(shard_count) + IGNORED_PARAMS_SIZE, 4 * KIB);
}

bool table_open(struct table *table, int fd, const char *description, uint32_t shard_count,
                bool is_writable, struct error *error) {
    uint64_t data_start = table_data_start(shard_count);
    char *mapping =
        mmap(NULL, data_start, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED) {
        return fail_errno(error, "cannot map %s", description);
    }
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error, .sa_flags = SA_NODEFER},
              NULL);
    *table = (struct table){fd,
                            description,
                            shard_count + 1,
                            data_start,
                            .mapping = mapping,
                            .directories = allocate(shard_count + 1, sizeof *table->directories)};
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

bool table_check_links(struct table *table, struct error *error) {
    struct stat status;
    if (fstat(table->fd, &status) != 0 || (status.st_nlink == 0 && !table->is_nameless)) {
        return fail_as(error, ERROR_DAMAGED, "it was dropped or replaced during this run");
    }
    table->file_size = (uint64_t)status.st_size;
    return true;
}

// The sequence number keeps a pointer from coming back when its offset does.
uint64_t pointer_after(uint64_t previous, uint64_t offset) {
    return offset / EXTENT_ALIGNMENT << SEQUENCE_BITS | (previous + 1) % (1 << SEQUENCE_BITS);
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

static bool decode(const struct table *table, struct span record, uint64_t pointer,
                   struct directory *directory) {
    struct cursor cursor;
    if (!cursor_open(record, &cursor)) {
        return false;
    }
    take_u32(&cursor);
    uint32_t count = take_u32(&cursor) & ~FORMAT_2_FLAG;
    bool ok = take_u64(&cursor) == (pointer & ~POINTER_FROZEN) && count <= MAX_EXTENTS;
    struct extent *pair = &directory->pair;
    pair->offset = take_u64(&cursor);
    pair->capacity = take_u64(&cursor);
    uint64_t place = pointer_offset(pointer) - pair->offset;
    ok = ok && is_in_bounds(table, pair) && pair->capacity / 2 % EXTENT_ALIGNMENT == 0 &&
         (place == 0 || place == pair->capacity / 2);

    directory->extents.size = directory->head.size = 0;
    for (uint32_t i = 0; ok && i < count; i++) {
        struct extent *extent = buffer_extend(&directory->extents, sizeof *extent);
        extent->part = take_u32(&cursor);
        extent->offset = take_u64(&cursor);
        extent->capacity = take_u64(&cursor);
        extent->size = take_u64(&cursor);
        ok = is_in_bounds(table, extent);
    }
    buffer_append(&directory->head, cursor.rest.data, cursor.rest.size);
    return ok && !cursor.is_overrun;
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
    buffer_free(&rest);
    if (count < 0) {
        return fail_errno(error, "cannot read %s", table->description);
    }
    return ok || fail_as(error, ERROR_DAMAGED, "the directory of shard %u is missing or malformed",
                         shard);
}

static bool check_size(struct table *table, const struct directory *directory,
                       struct error *error) {
    uint64_t end = extent_end(&directory->pair);
    for (size_t i = 0; i < extent_count(directory); i++) {
        end = MAX(end, extent_end(extent_at(directory, i)));
    }
    struct stat status;
    if (end > table->file_size && fstat(table->fd, &status) == 0) {
        table->file_size = (uint64_t)status.st_size;
    }
    return end <= table->file_size || fail_cut_short(error);
}

const struct directory *table_load(struct table *table, uint32_t shard, struct error *error) {
    struct directory *directory = &table->directories[shard];
    // A directory that fails its checks was being replaced, unless its pointer stays put.
    for (uint64_t failed = 0, pointer = 0;; failed = pointer) {
        struct pointer_access access = {.cell = pointer_cell(table, shard)};
        if (!touch_mapping(load_pointer, &access, error)) {
            return NULL;
        }
        pointer = le64toh(access.seen);
        if (pointer == 0) {
            directory_free(directory);
            return directory;
        }
        if (pointer == failed) {
            return NULL;
        }
        if ((pointer == directory->pointer || read_directory(table, shard, pointer, error)) &&
            check_size(table, directory, error)) {
            return directory;
        }
    }
}

bool table_swap(struct table *table, uint32_t shard, uint64_t expected, uint64_t next,
                bool *has_swapped, struct error *error) {
    struct pointer_access access = {pointer_cell(table, shard), htole64(expected), htole64(next)};
    bool ok = touch_mapping(swap_pointer, &access, error);
    *has_swapped = ok && le64toh(access.seen) == expected;
    return ok;
}

void directory_copy(struct directory *to, const struct directory *from) {
    to->pointer = from->pointer;
    to->pair = from->pair;
    to->extents.size = to->head.size = 0;
    buffer_append(&to->extents, from->extents.data, from->extents.size);
    buffer_append(&to->head, from->head.data, from->head.size);
}

void directory_free(struct directory *directory) {
    buffer_free(&directory->extents);
    buffer_free(&directory->head);
    *directory = (struct directory){0};
}

struct extent *directory_find(const struct directory *directory, uint32_t part) {
    for (size_t i = 0; i < extent_count(directory); i++) {
        if (extent_at(directory, i)->part == part) {
            return extent_at(directory, i);
        }
    }
    return NULL;
}
