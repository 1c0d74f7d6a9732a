// Room in a local file. Whatever no directory names is free, so no free list can go wrong.
//
// A process writes only to bytes that it has pinned with a range lock, and a commit waits for no
// pin: it uses other bytes. So a process that is stopped in mid-commit holds up no one, and what it
// writes when it wakes lands where no one else has put anything. For appends, see append.c.
#pragma once

#include "store/local/table.h"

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
