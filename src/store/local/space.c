// The bytes of a local file that no directory names: finding and pinning them, and giving them
// back.
//
// Gaps are listed, some are pinned, and then all directories are looked at again, since others
// publish before they unpin.
#include "store/local/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ENDLESS ((uint64_t)1 << 62)
#define MIN_PUNCHED_SIZE (16 * KIB)
#define MOST_ZEROED_BY_WRITING (64 * KIB)

static struct flock lock_of(uint64_t offset, uint64_t size) {
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)offset, .l_len = (off_t)size};
}

bool range_lock(int fd, uint64_t offset, uint64_t size) {
    struct flock lock = lock_of(offset, size);
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

void range_unlock_all(int fd) {
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

static struct extent *first_of(const struct buffer *extents) {
    return (struct extent *)extents->data;
}

static struct extent *end_of(const struct buffer *extents) {
    return first_of(extents) + extents->size / sizeof(struct extent);
}

static int compare_offsets(const void *a, const void *b) {
    uint64_t first = ((const struct extent *)a)->offset;
    uint64_t second = ((const struct extent *)b)->offset;
    return (first > second) - (first < second);
}

static void add_extents(struct buffer *extents, const struct directory *directory) {
    buffer_append(extents, &directory->pair, directory->pointer ? sizeof directory->pair : 0);
    buffer_append(extents, directory->extents.data, directory->extents.size);
}

static bool load_all(struct table *table, struct error *error) {
    bool ok = true;
    for (uint32_t shard = 0; ok && shard < table->count; shard++) {
        ok = table_load(table, shard, error);
    }
    return ok;
}

static void find_gaps(struct space *space) {
    const struct table *table = space->table;
    struct buffer used = {0};
    buffer_append(&used, &(struct extent){.offset = ENDLESS}, sizeof(struct extent));
    buffer_append(&used, space->held.data, space->held.size);
    for (uint32_t shard = 0; shard < table->count; shard++) {
        add_extents(&used, &table->directories[shard]);
    }
    qsort(used.data, used.size / sizeof(struct extent), sizeof(struct extent), compare_offsets);
    space->gaps.size = space->free_size = 0;
    space->end = table->data_start;
    for (const struct extent *next = first_of(&used); next < end_of(&used); next++) {
        if (next->offset > space->end) {
            struct extent gap = {.offset = space->end, .capacity = next->offset - space->end};
            buffer_append(&space->gaps, &gap, sizeof gap);
            space->free_size += next->offset < ENDLESS ? gap.capacity : 0;
        }
        space->end = next->offset < ENDLESS ? MAX(space->end, extent_end(next)) : space->end;
    }
    buffer_free(&used);
    space->load_count = table->load_count;
}

bool space_list(struct space *space, struct error *error) {
    space->taken.size = 0;
    space->last_gap = NULL;
    if (!load_all(space->table, error)) {
        return false;
    }
    find_gaps(space);
    return true;
}

bool space_list_all(struct space *space, struct error *error) {
    space->held.size = 0;
    free(space->lasting);
    space->lasting = NULL;
    return space_list(space, error);
}

// The last gap that starts at or before the offset, or else the first.
static struct extent *gap_at(const struct space *space, uint64_t offset) {
    struct extent *low = first_of(&space->gaps);
    for (struct extent *high = end_of(&space->gaps); high - low > 1;) {
        struct extent *middle = low + (high - low) / 2;
        *(middle->offset <= offset ? &low : &high) = middle;
    }
    return low;
}

void space_prefer(struct space *space, uint64_t end) {
    space->last_gap = gap_at(space, end - 1);
}

// Pins the extent at the gap's start, or behind what others have pinned there. Its offset stays 0
// if that leaves too little.
static bool take_from(struct space *space, struct extent *gap, struct extent *extent,
                      struct error *error) {
    int fd = space->table->fd;
    while (extent->offset == 0 && gap->capacity >= extent->capacity) {
        struct flock other = lock_of(gap->offset, extent->capacity);
        uint64_t next = gap->offset;
        if (range_lock(fd, gap->offset, extent->capacity)) {
            extent->offset = gap->offset;
            buffer_append(&space->taken, extent, sizeof *extent);
            next = extent_end(extent);
        } else if ((errno != EAGAIN && errno != EACCES) || fcntl(fd, F_OFD_GETLK, &other) != 0) {
            return fail_errno(error, "cannot lock %s", space->table->description);
        } else if (other.l_type != F_UNLCK) {
            next = other.l_len ? roundup((uint64_t)(other.l_start + other.l_len), EXTENT_ALIGNMENT)
                               : ENDLESS;
        }
        gap->capacity -= MIN(next - gap->offset, gap->capacity);
        gap->offset = next;
    }
    return true;
}

// What is taken in a row lies side by side where it can. So it is pinned by few locks, which the
// kernel keeps in a list, and tends to become free together.
bool space_take(struct space *space, uint64_t limit, struct extent *extent, struct error *error) {
    extent->offset = 0;
    bool ok = !space->last_gap || (limit && space->last_gap->offset >= limit) ||
              take_from(space, space->last_gap, extent, error);
    for (struct extent *gap = first_of(&space->gaps);
         ok && !extent->offset && gap < end_of(&space->gaps) && (!limit || gap->offset < limit);
         gap++) {
        // Small extents go on at the file's end without a search, once one has found no gap.
        bool is_last = gap + 1 == end_of(&space->gaps);
        if (gap->capacity >= MAX(extent->capacity, space->least_gap)) {
            space->last_gap = !is_last || extent->capacity <= space->least_gap ? gap : NULL;
            ok = take_from(space, gap, extent, error);
        }
    }
    return ok &&
           (extent->offset || limit ||
            fail_as(error, ERROR_TRANSIENT, "another process has locked the end of the file"));
}

bool space_confirm(struct space *space, bool *is_free, struct error *error) {
    *is_free = load_all(space->table, error);
    if (!*is_free || space->load_count == space->table->load_count) {
        return *is_free;
    }
    find_gaps(space);
    for (size_t at = 0; at < space->taken.size; at += sizeof(struct extent)) {
        const struct extent *taken = (struct extent *)(space->taken.data + at);
        const struct extent *gap = gap_at(space, taken->offset);
        *is_free &= gap->offset <= taken->offset && extent_end(taken) <= extent_end(gap);
    }
    return true;
}

static bool punch(int fd, const struct extent *extent) {
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent->offset,
                     (off_t)extent->capacity) == 0;
}

bool space_zero(const struct space *space, const struct extent *extent, struct error *error) {
    static char zeros[MOST_ZEROED_BY_WRITING];
    const struct table *table = space->table;
    if (extent->capacity > sizeof zeros && punch(table->fd, extent)) {
        return table_allocate(table, extent->offset, extent->capacity, error);
    }
    for (uint64_t done = 0; done < extent->capacity; done += sizeof zeros) {
        if (!write_all_at(table->fd, zeros, MIN(sizeof zeros, extent->capacity - done),
                          extent->offset + done)) {
            return fail_errno(error, "cannot extend %s", table->description);
        }
    }
    return true;
}

bool space_sync(struct space *space, struct error *error) {
    const struct table *table = space->table;
    struct lasting *lasting = allocate(table->count, sizeof *lasting);
    // A file that is cut short fails elsewhere, and 0 vouches for nothing.
    for (uint32_t shard = 0; shard < table->count; shard++) {
        table_read_pointer(table, shard, &lasting[shard].synced, &(struct error){0});
    }
    if (fdatasync(table->fd) != 0) {
        free(lasting);
        return fail_errno(error, "cannot save %s", table->description);
    }
    free(space->lasting);
    space->lasting = lasting;
    space->held.size = 0;
    return true;
}

void space_note_commit(struct space *space, uint32_t shard, uint64_t pointer) {
    if (space->lasting) {
        add_extents(&space->held, &space->table->directories[shard]);
        space->lasting[shard].own = pointer;
    }
}

bool space_needs_sync(const struct space *space, uint32_t shard, bool is_rewritten) {
    uint64_t pointer = space->table->directories[shard].pointer;
    return !space->lasting || (pointer != space->lasting[shard].synced &&
                               (is_rewritten || !pointer || pointer != space->lasting[shard].own));
}

// The hole comes first, so that the end of the file, which others need to grow it, is pinned only
// for a moment.
static bool shorten(struct space *space, const struct extent *hole, struct error *error) {
    struct table *table = space->table;
    bool is_free = range_lock(table->fd, hole->offset, ENDLESS - hole->offset);
    return !is_free || table_measure(table) != extent_end(hole) ||
           ftruncate(table->fd, (off_t)hole->offset) == 0 ||
           fail_errno(error, "cannot shorten %s", table->description);
}

bool space_give_back(struct space *space, bool punches, struct error *error) {
    int fd = space->table->fd;
    uint64_t file_size = table_measure(space->table);
    bool ok = space_list_all(space, error);
    for (struct extent *gap = first_of(&space->gaps); ok && gap < end_of(&space->gaps); gap++) {
        bool is_last = gap + 1 == end_of(&space->gaps);
        gap->capacity = MIN(gap->capacity, file_size - MIN(gap->offset, file_size));
        if ((is_last ? gap->capacity > 0 : punches && gap->capacity >= MIN_PUNCHED_SIZE) &&
            range_lock(fd, gap->offset, gap->capacity)) {
            buffer_append(&space->taken, gap, sizeof *gap);
        }
    }
    bool is_free = false;
    ok = ok && (space->taken.size == 0 || space_confirm(space, &is_free, error));
    ok = ok && (!is_free || !space->is_lasting || space_sync(space, error));
    for (size_t at = 0; ok && is_free && at < space->taken.size; at += sizeof(struct extent)) {
        const struct extent *hole = (struct extent *)(space->taken.data + at);
        punch(fd, hole);
        ok = extent_end(hole) < file_size || shorten(space, hole, error);
    }
    range_unlock_all(fd);
    return ok;
}

void space_free(struct space *space) {
    buffer_free(&space->gaps);
    buffer_free(&space->taken);
    buffer_free(&space->held);
    free(space->lasting);
    *space = (struct space){.table = space->table};
}
