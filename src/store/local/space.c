#include "store/local/space.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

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
