// What the files of the local store share.
#pragma once

#include "store/local/store.h"
#include "store/local/table.h"

// Follows a part, and holds the filter's id. Without it, a file that was cut short and then
// extended by a running writer would read as layers of zeros.
#define END_MARK_SIZE sizeof(uint64_t)

// A place in a segment, which is good while the journal has this pointer.
struct segment_place {
    uint64_t pointer;
    struct journal_cursor cursor;
};

struct local_store {
    struct store store;
    const char *path; // NULL for a scratch file
    struct buffer description;
    bool is_writable;
    uint64_t source_id; // of an export

    int fd;                   // -1 while closed
    struct settings settings; // as in the root
    struct buffer temporary;  // the file's name until it is published
    bool has_written;
    bool is_unsynced;
    bool has_freed_room;
    struct table table;
    struct space space;

    struct segment_place last_read;
    struct journal_cursor synced; // as far as a segment's header said that it had been synced
    uint64_t largest_segment;     // of those that this process has enlarged
};

static inline struct local_store *as_local(struct store *store) {
    return (struct local_store *)store;
}

// store.c: whether the file is still there, and still this filter's.
bool local_check_file(struct local_store *local, struct error *error);
// Goes before every write.
bool local_note_writing(struct local_store *local, struct error *error);
// Nothing that is written after it reaches the disk ahead of what anyone wrote before it.
bool local_barrier(struct local_store *local, struct error *error);

// read.c
__typeof__(store_read_heads) local_read_heads;
__typeof__(store_read_ranges) local_read_ranges;

// commit.c
__typeof__(store_commit) local_commit;
// Copies a segment to a new place with this size, unless the journal's pointer has changed.
bool local_move_segment(struct local_store *local, uint64_t pointer, uint32_t part, uint64_t size,
                        struct error *error);

// journal.c
__typeof__(store_exchange) local_exchange;
// After a sync: notes in the segment how far that has reached.
void local_note_synced(struct local_store *local, const struct segment_place *place);

// bitmap.c
__typeof__(store_set_bits) local_set_bits;
