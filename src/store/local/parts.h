// What the files of the local store share.
//
// A file begins with a table: for each shard and the journal a pointer to a directory, which holds
// the head and says where the parts lie. A commit writes a new directory and then swaps the pointer
// in one atomic step, so the file is whole at every moment, and no commit has to wait for another.
//
// Whatever no directory names is free, so no free list can go wrong. A process writes only to bytes
// that it has pinned with a range lock, and a commit waits for no pin: it uses other bytes. So a
// process that is stopped in mid-commit holds up no one, and what it writes when it wakes lands
// where no one else has put anything. For appends, see journal.c.
#pragma once

#include "store/store.h"

#define SOURCE_ID_OFFSET ROOT_SIZE
#define POINTERS_OFFSET 256
#define EXTENT_ALIGNMENT ((uint64_t)64)

// A pointer is a directory's offset and, in its low bits, a count of the shard's commits. That
// keeps a pointer from coming back when its offset does.
#define SEQUENCE_BITS 24

// In the journal's pointer: a segment is being moved, and takes no appends until that is done.
#define POINTER_FROZEN ((uint64_t)1 << 63)

// Follows a part, and holds the filter's id. Without it, a file that was cut short and then
// extended by a running writer would read as layers of zeros.
#define END_MARK_SIZE sizeof(uint64_t)

struct extent {
    uint64_t offset;
    uint64_t capacity;
    uint64_t size;
    uint32_t part;
};

static inline uint64_t extent_end(const struct extent *extent) {
    return extent->offset + extent->capacity;
}

struct directory {
    uint64_t pointer;   // the shard's stamp; 0 if it does not exist
    struct extent pair; // this directory in one half, and room for the next in the other
    struct buffer extents;
    struct buffer head;
};

static inline size_t extent_count(const struct directory *directory) {
    return directory->extents.size / sizeof(struct extent);
}

static inline struct extent *extent_at(const struct directory *directory, size_t index) {
    return (struct extent *)directory->extents.data + index;
}

// All zero if the part does not exist.
const struct extent *directory_find(const struct directory *directory, uint32_t part);
void directory_encode(const struct directory *directory, struct buffer *record);
void directory_free(struct directory *directory);

uint64_t pointer_offset(uint64_t pointer);

struct table {
    int fd;
    const char *description; // for messages
    uint32_t count;          // of pointers
    uint64_t data_start;
    uint64_t file_size; // when last looked at
    char *mapping;      // of the pointers, if the file is writable
    struct directory *directories;
    struct buffer gaps; // of struct extent, in order. Empty it to see what has been freed since.
};

// Where the names of the ignored parameters lie, after the pointers; and where extents begin.
uint64_t table_params_offset(uint32_t shard_count);
uint64_t table_data_start(uint32_t shard_count);

bool table_open(struct table *table, int fd, const char *description, uint32_t shard_count,
                bool is_writable, struct error *error);
void table_close(struct table *table);

// The shard's present directory, valid until its next load; NULL on failure.
const struct directory *table_load(struct table *table, uint32_t shard, struct error *error);

// Lengthens a file that was cut short, and clears the pointers that lead to no directory.
bool table_mend(struct table *table, struct error *error);

// Sets the pointer, if it is still `expected`.
bool table_swap(struct table *table, uint32_t shard, uint64_t expected, uint64_t next,
                bool *has_swapped, struct error *error);

// Sets bits of a simplehash bitmap, each in one atomic step.
bool table_set_bits(const struct table *table, const struct extent *bitmap, const uint32_t *offsets,
                    size_t count, struct error *error);

// Pins a range of the file, without waiting; and gives up all pins.
bool range_lock(int fd, uint64_t offset, uint64_t size);
void range_unlock_all(int fd);

// Finds and pins more than `size` free bytes, and sets the extent's place.
bool space_take(struct table *table, uint64_t size, struct extent *extent, struct error *error);

// Fills an extent that was taken with zeros, for which the disk has room from then on.
bool space_reserve(const struct table *table, const struct extent *extent, struct error *error);

// Gives free room back to the file system, once the commits that freed it are on the disk.
bool space_trim(struct table *table, struct error *error);

struct local_store {
    struct store store;
    const char *path; // NULL for a file without a name
    const char *name; // for messages
    int given_fd;     // the caller's, if it has a name for that and no path
    struct buffer description;
    bool is_writable;
    uint64_t source_id; // of an export

    int fd;                   // -1 while closed
    struct settings settings; // as in the root
    struct buffer target;     // where the path leads, past symbolic links
    struct buffer temporary;  // the file's name until it is published
    bool has_written;
    bool is_unsynced;
    bool has_freed_room;
    struct table table;

    struct journal_cursor last_read;
    uint64_t last_pointer;        // the journal's, at that time
    struct journal_cursor synced; // as far as a segment's header said that it had been synced
    uint64_t largest_segment;     // of those that this process has enlarged
};

static inline struct local_store *as_local(struct store *store) {
    return (struct local_store *)store;
}

static inline bool is_published(const struct local_store *local) {
    return local->path && local->temporary.size == 0;
}

// file.c: whether the file is still there, and still this filter's.
bool local_check_file(struct local_store *local, struct error *error);
// Goes before every write.
bool local_note_writing(struct local_store *local, struct error *error);
// Nothing that is written after it reaches the disk ahead of what anyone wrote before it.
bool local_barrier(struct local_store *local, struct error *error);
// Ends an export.
bool local_mark_export(struct local_store *local, struct error *error);
__typeof__(store_verify) local_verify;

// commit.c
__typeof__(store_clear_shard) local_clear_shard;
__typeof__(store_commit) local_commit;
// Copies a segment to a new place with this size, unless the journal's pointer has changed.
bool local_move_segment(struct local_store *local, uint64_t pointer, uint32_t part, uint64_t size,
                        struct error *error);

// journal.c
__typeof__(store_exchange) local_exchange;
// After a sync: notes in the segment how far that has reached.
void local_note_synced(struct local_store *local);
