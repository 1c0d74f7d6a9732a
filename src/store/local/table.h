// The table of a local file: for each shard and the journal a pointer to a directory, which holds
// the head and says where the parts lie. A commit writes a new directory and then swaps the pointer
// in one atomic step, so the file is whole at every moment, and no commit has to wait for
// another.
#pragma once

#include "bloom/head.h"

#define SOURCE_ID_OFFSET ROOT_SIZE
#define POINTERS_OFFSET 256
#define EXTENT_ALIGNMENT ((uint64_t)64)

// In the journal's pointer: a segment is being moved, and takes no appends until that is done.
#define POINTER_FROZEN ((uint64_t)1 << 63)

struct extent {
    uint64_t offset;
    uint64_t capacity;
    uint64_t size;
    uint32_t part;
};

struct directory {
    uint64_t pointer;   // the shard's stamp; 0 if it does not exist
    struct extent pair; // this directory in one half, and room for the next in the other
    struct buffer extents;
    struct buffer head;
};

struct table {
    int fd;
    const char *description; // for messages
    uint32_t count;          // of pointers
    uint64_t data_start;
    uint64_t file_size; // when last looked at
    bool is_nameless;   // from the start
    char *mapping;      // of the pointers
    struct directory *directories;
};

// Where the names of the ignored parameters lie, after the pointers; and where extents begin.
uint64_t table_params_offset(uint32_t shard_count);
uint64_t table_data_start(uint32_t shard_count);

bool table_open(struct table *table, int fd, const char *description, uint32_t shard_count,
                bool is_writable, struct error *error);
void table_close(struct table *table);

// Fails if the file has lost its name. Notes its size.
bool table_check_links(struct table *table, struct error *error);

// Calls `touch`, and fails if that meets the end of a mapped file that someone has cut short.
bool touch_mapping(void (*touch)(void *context), void *context, struct error *error);

// The shard's present directory, valid until its next load; NULL on failure.
const struct directory *table_load(struct table *table, uint32_t shard, struct error *error);

// The pointer for a directory at `offset` that follows the one at `previous`.
uint64_t pointer_after(uint64_t previous, uint64_t offset);
uint64_t pointer_offset(uint64_t pointer);

// Sets the pointer, if it is still `expected`.
bool table_swap(struct table *table, uint32_t shard, uint64_t expected, uint64_t next,
                bool *has_swapped, struct error *error);

void directory_encode(const struct directory *directory, struct buffer *record);
void directory_copy(struct directory *to, const struct directory *from);
void directory_free(struct directory *directory);
struct extent *directory_find(const struct directory *directory, uint32_t part);

static inline size_t extent_count(const struct directory *directory) {
    return directory->extents.size / sizeof(struct extent);
}

static inline struct extent *extent_at(const struct directory *directory, size_t index) {
    return (struct extent *)directory->extents.data + index;
}

static inline uint64_t extent_end(const struct extent *extent) {
    return extent->offset + extent->capacity;
}

// Room in a local file. Whatever no directory names is free, so no free list can go wrong.
//
// A process writes only to bytes that it has pinned with a range lock, and a commit waits for no
// pin: it uses other bytes. So a process that is stopped in mid-commit holds up no one, and what it
// writes when it wakes lands where no one else has put anything. For appends, see journal.c.

// All zero but for the table is a space that has not looked for gaps yet.
struct space {
    struct table *table;
    struct buffer gaps; // of struct extent, in order; a hint, checked at each use
};

// Takes a lock on a range of the file without waiting.
bool range_lock(int fd, uint64_t offset, uint64_t size);
void range_unlock(int fd, uint64_t offset, uint64_t size);

// Finds and pins more than `size` free bytes, and sets the extent's place.
bool space_take(struct space *space, uint64_t size, struct extent *extent, struct error *error);

// Makes sure that the disk has room for an extent that was taken.
bool space_reserve(struct space *space, const struct extent *extent, bool must_be_zero,
                   struct error *error);

void space_unpin_all(struct space *space);

// Makes the next space_take() see what has been freed. Nothing may be pinned.
void space_forget_gaps(struct space *space);

// Gives free room back to the file system, once the commits that freed it are on the disk.
bool space_trim(struct space *space, struct error *error);
