// What the files of the local store share. Each uses only those that come before it here.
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
// extended by a running writer would read as parts of zeros.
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
    uint64_t pointer;      // the shard's stamp; 0 if it does not exist
    struct extent pair;    // this directory in one half, and room for the next in the other
    struct buffer extents; // once it is loaded, by their parts' numbers
    uint64_t end;          // of the last of all these in the file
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
    uint64_t load_count; // of those that were read
};

// Where the names of the ignored parameters lie, after the pointers; and where extents begin.
uint64_t table_params_offset(uint32_t shard_count);
uint64_t table_data_start(uint32_t shard_count);

bool table_open(struct table *table, int fd, const char *description, uint32_t shard_count,
                bool is_writable, struct error *error);
void table_close(struct table *table);

// The shard's present directory, valid until its next load; NULL on failure.
const struct directory *table_load(struct table *table, uint32_t shard, struct error *error);

// Looks at the file's size again, and returns it.
uint64_t table_measure(struct table *table);

// The disk has room for these bytes from then on.
bool table_allocate(const struct table *table, uint64_t offset, uint64_t size, struct error *error);

// Lengthens a file that was cut short, and clears the pointers that lead to no directory.
bool table_mend(struct table *table, struct error *error);

bool table_read_pointer(const struct table *table, uint32_t shard, uint64_t *pointer,
                        struct error *error);

// Sets the pointer, if it is still `expected`.
bool table_swap(struct table *table, uint32_t shard, uint64_t expected, uint64_t next,
                bool *has_swapped, struct error *error);

// Sets bits of a bitmap, each in one atomic step.
bool table_set_bits(const struct table *table, const struct extent *bitmap, const uint32_t *offsets,
                    size_t count, struct error *error);

// space.c: pins a range of the file, without waiting; and gives up all pins.
bool range_lock(int fd, uint64_t offset, uint64_t size);
void range_unlock_all(int fd);

// A shard's pointer before this process's last sync, and after its own commit since.
struct lasting {
    uint64_t synced;
    uint64_t own;
};

struct space {
    struct table *table;
    bool is_lasting;         // the file must outlast a power cut
    struct lasting *lasting; // for each shard; NULL if nothing is known
    struct buffer held;      // the extents that those own commits may have freed

    // Since the last listing.
    struct buffer gaps; // of struct extent, in order
    uint64_t end;       // where the last begins
    uint64_t free_size; // of the others
    uint64_t load_count;
    struct buffer taken;
    struct extent *last_gap; // that was taken from
    uint64_t least_gap;      // the caller's: smaller ones are passed over
};

// Loads all directories, and lists the gaps. The second holds nothing back, at the price of a sync.
bool space_list(struct space *space, struct error *error);
bool space_list_all(struct space *space, struct error *error);
// The next extents come from the gap that reaches up to this offset, while it lasts.
void space_prefer(struct space *space, uint64_t end);
// Pins the extent's capacity, and sets its offset. With a limit, that is below it or else 0.
bool space_take(struct space *space, uint64_t limit, struct extent *extent, struct error *error);
// Loads all directories again, and says whether all that was taken is really free.
bool space_confirm(struct space *space, bool *is_free, struct error *error);
// Fills an extent that was taken with zeros, for which the disk has room from then on.
bool space_zero(const struct space *space, const struct extent *extent, struct error *error);

// A power cut can bring back any directory since the last sync, so what such a one names must stay
// as it is. Of its own commits a process knows that, and holds it back. For any other change of the
// shard as it was last loaded, or to write into its pair, it needs a sync.
bool space_sync(struct space *space, struct error *error);
void space_note_commit(struct space *space, uint32_t shard, uint64_t pointer);
bool space_needs_sync(const struct space *space, uint32_t shard, bool is_rewritten);

// Cuts the last gap off the file, and may punch holes where the others are.
bool space_give_back(struct space *space, bool punches, struct error *error);
void space_free(struct space *space);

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
    struct table table;
    struct space space;
    uint64_t turnover;    // the bytes that its commits have taken and freed
    uint64_t reserve_end; // of what it has cut off a sealed segment, or 0

    struct journal_cursor last_read;
    struct journal_cursor earlier_read; // the last in the segment before that
    uint64_t last_pointer;              // the journal's, at the last read
    struct journal_cursor synced;       // as far as a segment's header said that it had been synced
    uint64_t largest_segment;           // of those that this process has enlarged
};

static inline struct local_store *as_local(struct store *store) {
    return (struct local_store *)store;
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

// commit.c: one try. A frugal one uses even the smallest gaps, and first the reserve.
bool local_try_commits(struct local_store *local, struct commit *commits, size_t count,
                       bool is_frugal, struct error *error);
// Gives a segment this size, unless the journal's pointer has changed. It shrinks where it lies,
// for which the caller must have it pinned, or else is copied to a new place.
bool local_resize_segment(struct local_store *local, uint64_t pointer, uint32_t part, uint64_t size,
                          struct error *error);
// Copies what reaches past the offset into gaps further down, where it fits.
bool local_move_down(struct local_store *local, uint64_t offset, struct error *error);

// journal.c
__typeof__(store_exchange) local_exchange;
// After a sync: notes in the segment how far that has reached.
void local_note_synced(struct local_store *local);
// Each frees room that a segment does not use: what the open one has far too much of, and all that
// the sealed one has kept for its fold.
bool local_shrink_open_segment(struct local_store *local, struct error *error);
bool local_free_reserve(struct local_store *local, struct error *error);

// room.c
__typeof__(store_commit) local_commit;
__typeof__(store_clear_shard) local_clear_shard;
__typeof__(store_trim) local_trim;
