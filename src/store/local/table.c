#include "store/local/table.h"

#include "base/codec.h"
#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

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

#define ENDLESS ((uint64_t)1 << 62)
#define MIN_PUNCHED_SIZE (16 * KIB)

static int control_lock(int fd, int command, struct flock *lock, short type, uint64_t offset,
                        uint64_t size) {
    *lock = (struct flock){.l_type = type, .l_start = (off_t)offset, .l_len = (off_t)size};
    return fcntl(fd, command, lock);
}

bool range_lock(int fd, uint64_t offset, uint64_t size) {
    return control_lock(fd, F_OFD_SETLK, &(struct flock){0}, F_WRLCK, offset, size) == 0;
}

void range_unlock(int fd, uint64_t offset, uint64_t size) {
    control_lock(fd, F_OFD_SETLK, &(struct flock){0}, F_UNLCK, offset, size);
}

void space_unpin_all(struct space *space) {
    range_unlock(space->table->fd, space->table->data_start, 0);
}

void space_forget_gaps(struct space *space) {
    buffer_free(&space->gaps);
}

// Lists every extent that a directory names now.
static bool list_used(struct table *table, struct buffer *used, struct error *error) {
    for (uint32_t shard = 0; shard < table->count; shard++) {
        const struct directory *directory = table_load(table, shard, error);
        if (!directory) {
            return false;
        }
        buffer_append(used, &directory->pair, directory->pointer ? sizeof directory->pair : 0);
        buffer_append(used, directory->extents.data, directory->extents.size);
    }
    return true;
}

static int compare_offsets(const void *a, const void *b) {
    uint64_t first = ((const struct extent *)a)->offset;
    uint64_t second = ((const struct extent *)b)->offset;
    return (first > second) - (first < second);
}

static bool find_gaps(struct space *space, struct error *error) {
    struct buffer used = {0};
    buffer_append(&used, &(struct extent){.offset = ENDLESS}, sizeof(struct extent));
    bool ok = list_used(space->table, &used, error);
    struct extent *extents = (struct extent *)used.data;
    size_t count = used.size / sizeof *extents;
    qsort(extents, count, sizeof *extents, compare_offsets);
    uint64_t end = space->table->data_start;
    for (size_t i = 0; ok && i < count; i++) {
        if (extents[i].offset > end) {
            struct extent gap = {.offset = end, .capacity = extents[i].offset - end};
            buffer_append(&space->gaps, &gap, sizeof gap);
        }
        end = MAX(end, extent_end(&extents[i]));
    }
    buffer_free(&used);
    return ok;
}

// Where the first thing in the way of `wanted` ends; 0 if nothing is, and it is now pinned.
// Directories are read after the pin is taken, since others publish before they unpin.
static bool pin_if_free(struct table *table, const struct extent *wanted, uint64_t *obstacle_end,
                        struct error *error) {
    while (!range_lock(table->fd, wanted->offset, wanted->capacity)) {
        struct flock other;
        if ((errno != EAGAIN && errno != EACCES) ||
            control_lock(table->fd, F_OFD_GETLK, &other, F_WRLCK, wanted->offset,
                         wanted->capacity) != 0) {
            return fail_errno(error, "cannot lock %s", table->description);
        }
        if (other.l_type != F_UNLCK) {
            *obstacle_end = other.l_len ? (uint64_t)(other.l_start + other.l_len) : ENDLESS;
            return true;
        }
    }
    struct buffer used = {0};
    bool ok = list_used(table, &used, error);
    *obstacle_end = 0;
    for (size_t i = 0; i < used.size / sizeof *wanted; i++) {
        const struct extent *extent = (struct extent *)used.data + i;
        if (extent->offset < extent_end(wanted) && wanted->offset < extent_end(extent)) {
            *obstacle_end = MAX(*obstacle_end, extent_end(extent));
        }
    }
    buffer_free(&used);
    return ok;
}

static bool punch(int fd, const struct extent *extent) {
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent->offset,
                     (off_t)extent->capacity) == 0;
}

static bool write_zeros(int fd, const struct extent *extent) {
    static char zeros[64 * KIB];
    for (uint64_t done = 0; done < extent->capacity; done += sizeof zeros) {
        if (!write_all_at(fd, zeros, MIN(sizeof zeros, extent->capacity - done),
                          extent->offset + done)) {
            return false;
        }
    }
    return true;
}

bool space_reserve(struct space *space, const struct extent *extent, bool must_be_zero,
                   struct error *error) {
    const struct table *table = space->table;
    int fd = table->fd;
    bool ok = !must_be_zero || punch(fd, extent) || write_zeros(fd, extent);
    do {
        errno = ok ? posix_fallocate(fd, (off_t)extent->offset, (off_t)extent->capacity) : errno;
    } while (ok && errno == EINTR);
    return errno == 0 || fail_errno(error, "cannot extend %s", table->description);
}

bool space_take(struct space *space, uint64_t size, struct extent *extent, struct error *error) {
    if (space->gaps.size == 0 && !find_gaps(space, error)) {
        return false;
    }
    extent->capacity = roundup(size + 1, EXTENT_ALIGNMENT);
    struct extent *gaps = (struct extent *)space->gaps.data;
    for (struct extent *gap = gaps; gap < gaps + space->gaps.size / sizeof *gaps; gap++) {
        while (gap->capacity >= extent->capacity) {
            extent->offset = gap->offset;
            uint64_t obstacle_end;
            if (!pin_if_free(space->table, extent, &obstacle_end, error)) {
                return false;
            }
            uint64_t next = obstacle_end ? roundup(obstacle_end, EXTENT_ALIGNMENT) : 0;
            uint64_t passed = next ? MIN(next - gap->offset, gap->capacity) : extent->capacity;
            gap->offset += passed;
            gap->capacity -= passed;
            if (!obstacle_end) {
                return true;
            }
        }
    }
    return fail_as(error, ERROR_TRANSIENT, "another process has locked the end of the file");
}

// Holes are punched first, so that the end of the file is pinned for as short a time as can be.
bool space_trim(struct space *space, struct error *error) {
    struct table *table = space->table;
    struct stat status;
    space_forget_gaps(space);
    if (fstat(table->fd, &status) != 0) {
        return fail_errno(error, "cannot examine %s", table->description);
    }
    uint64_t file_size = (uint64_t)status.st_size;
    bool ok = find_gaps(space, error);
    struct extent *gaps = (struct extent *)space->gaps.data;
    for (size_t i = 0; ok && i < space->gaps.size / sizeof *gaps && gaps[i].offset < file_size;
         i++) {
        struct extent hole = {gaps[i].offset, .capacity = file_size - gaps[i].offset};
        hole.capacity = MIN(hole.capacity, gaps[i].capacity);
        uint64_t obstacle_end = 0;
        bool is_last = extent_end(&gaps[i]) == ENDLESS;
        bool is_ours = (is_last || hole.capacity >= MIN_PUNCHED_SIZE) &&
                       (ok = pin_if_free(table, &hole, &obstacle_end, error)) && !obstacle_end &&
                       fdatasync(table->fd) == 0;
        if (is_ours) {
            punch(table->fd, &hole);
        }
        if (is_ours && is_last && (ok = pin_if_free(table, &gaps[i], &obstacle_end, error)) &&
            !obstacle_end && (uint64_t)lseek(table->fd, 0, SEEK_END) == file_size) {
            ok = ftruncate(table->fd, (off_t)hole.offset) == 0 ||
                 fail_errno(error, "cannot shorten %s", table->description);
        }
        space_unpin_all(space);
    }
    space_forget_gaps(space);
    return ok;
}
