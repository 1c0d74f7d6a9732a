// The table of a local file, its directories, and the room between what they name (see parts.h).
#include "store/local/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_OFFSET (EXTENT_ALIGNMENT << (63 - SEQUENCE_BITS))
#define MAX_DIRECTORY_SIZE (4 * MIB)
#define MAX_EXTENTS (MAX_DIRECTORY_SIZE / 28)

// Beside a directory's count of parts. It makes release 1 refuse the directory: that knows nothing
// of the journal, and would take its room for free.
#define FORMAT_2_FLAG (1U << 31)

#define ENDLESS ((uint64_t)1 << 62)
#define MIN_PUNCHED_SIZE (16 * KIB)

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
    buffer_free(&table->gaps);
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

static uint64_t measure_file(struct table *table) {
    off_t size = lseek(table->fd, 0, SEEK_END);
    table->file_size = (uint64_t)MAX(size, 0);
    return table->file_size;
}

static uint64_t directory_end(const struct directory *directory) {
    uint64_t end = extent_end(&directory->pair);
    for (size_t i = 0; i < extent_count(directory); i++) {
        end = MAX(end, extent_end(extent_at(directory, i)));
    }
    return end;
}

static bool check_size(struct table *table, const struct directory *directory,
                       struct error *error) {
    uint64_t end = directory_end(directory);
    return end <= table->file_size || end <= measure_file(table) || fail_cut_short(error);
}

const struct directory *table_load(struct table *table, uint32_t shard, struct error *error) {
    struct directory *directory = &table->directories[shard];
    // A directory that fails its checks was being replaced, unless its pointer stays put.
    for (uint64_t failed = 0, pointer = 0;; failed = pointer) {
        if (!access_pointer(table, shard, &pointer, NULL, error)) {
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
            check_size(table, directory, error)) {
            return directory;
        }
    }
}

static bool lengthen(struct table *table, uint64_t end, struct error *error) {
    uint64_t size = measure_file(table);
    errno = end > size ? posix_fallocate(table->fd, (off_t)size, (off_t)(end - size)) : 0;
    return errno == 0 || fail_errno(error, "cannot extend %s", table->description);
}

// A directory that only fails because it is being replaced is safe, since the swap then fails too.
bool table_mend(struct table *table, struct error *error) {
    bool ok = lengthen(table, table->data_start, error);
    for (uint32_t shard = 0; ok && shard < table->count; shard++) {
        uint64_t pointer = 0;
        ok = access_pointer(table, shard, &pointer, NULL, error);
        if (ok && pointer) {
            ok = read_directory(table, shard, pointer, error)
                     ? lengthen(table, directory_end(&table->directories[shard]), error)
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
    for (size_t i = 0; i < extent_count(directory); i++) {
        if (extent_at(directory, i)->part == part) {
            return extent_at(directory, i);
        }
    }
    return &none;
}

static struct flock lock_of(short type, uint64_t offset, uint64_t size) {
    return (struct flock){.l_type = type, .l_start = (off_t)offset, .l_len = (off_t)size};
}

bool range_lock(int fd, uint64_t offset, uint64_t size) {
    struct flock lock = lock_of(F_WRLCK, offset, size);
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

void range_unlock_all(int fd) {
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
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

static bool find_gaps(struct table *table, struct error *error) {
    table->gaps.size = 0;
    struct buffer used = {0};
    buffer_append(&used, &(struct extent){.offset = ENDLESS}, sizeof(struct extent));
    bool ok = list_used(table, &used, error);
    struct extent *extents = (struct extent *)used.data;
    size_t count = used.size / sizeof *extents;
    qsort(extents, count, sizeof *extents, compare_offsets);
    uint64_t end = table->data_start;
    for (size_t i = 0; ok && i < count; i++) {
        if (extents[i].offset > end) {
            struct extent gap = {.offset = end, .capacity = extents[i].offset - end};
            buffer_append(&table->gaps, &gap, sizeof gap);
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
        struct flock other = lock_of(F_WRLCK, wanted->offset, wanted->capacity);
        if ((errno != EAGAIN && errno != EACCES) || fcntl(table->fd, F_OFD_GETLK, &other) != 0) {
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

bool space_reserve(const struct table *table, const struct extent *extent, struct error *error) {
    int code = punch(table->fd, extent) || write_zeros(table->fd, extent) ? EINTR : errno;
    while (code == EINTR) {
        code = posix_fallocate(table->fd, (off_t)extent->offset, (off_t)extent->capacity);
    }
    errno = code;
    return code == 0 || fail_errno(error, "cannot extend %s", table->description);
}

// The list of gaps may be out of date, so each place is checked once it is pinned. That check
// cannot see this process's own pins, so what is taken is cut off its gap.
bool space_take(struct table *table, uint64_t size, struct extent *extent, struct error *error) {
    if (table->gaps.size == 0 && !find_gaps(table, error)) {
        return false;
    }
    extent->capacity = roundup(size + 1, EXTENT_ALIGNMENT);
    struct extent *gaps = (struct extent *)table->gaps.data;
    for (struct extent *gap = gaps; gap < gaps + table->gaps.size / sizeof *gaps; gap++) {
        while (gap->capacity >= extent->capacity) {
            extent->offset = gap->offset;
            uint64_t obstacle_end = 0;
            if (!pin_if_free(table, extent, &obstacle_end, error)) {
                return false;
            }
            uint64_t next =
                obstacle_end ? roundup(obstacle_end, EXTENT_ALIGNMENT) : extent_end(extent);
            gap->capacity -= MIN(next - gap->offset, gap->capacity);
            gap->offset = next;
            if (!obstacle_end) {
                return true;
            }
        }
    }
    return fail_as(error, ERROR_TRANSIENT, "another process has locked the end of the file");
}

// Punches a hole where the gap is, and shortens the file if it is the last. The hole comes first,
// so that the end of the file, which others need to grow it, is pinned only for a moment.
static bool give_back(struct table *table, const struct extent *gap, uint64_t file_size,
                      struct error *error) {
    struct extent hole = {gap->offset, .capacity = MIN(gap->capacity, file_size - gap->offset)};
    uint64_t obstacle_end = 0;
    bool ok = pin_if_free(table, &hole, &obstacle_end, error);
    if (!ok || obstacle_end || fdatasync(table->fd) != 0) {
        return ok;
    }
    punch(table->fd, &hole);
    if (extent_end(gap) != ENDLESS) {
        return true;
    }
    ok = pin_if_free(table, gap, &obstacle_end, error);
    if (!ok || obstacle_end || measure_file(table) != file_size) {
        return ok;
    }
    return ftruncate(table->fd, (off_t)hole.offset) == 0 ||
           fail_errno(error, "cannot shorten %s", table->description);
}

bool space_trim(struct table *table, struct error *error) {
    uint64_t file_size = measure_file(table);
    bool ok = find_gaps(table, error);
    const struct extent *gaps = (struct extent *)table->gaps.data;
    for (size_t i = 0; ok && i < table->gaps.size / sizeof *gaps; i++) {
        if (gaps[i].offset < file_size && gaps[i].capacity >= MIN_PUNCHED_SIZE) {
            ok = give_back(table, &gaps[i], file_size, error);
            range_unlock_all(table->fd);
        }
    }
    return ok;
}
