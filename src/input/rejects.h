// Appends the records that failed to the file of --rejects, as they came, so that they can be tried
// again. With no path, every call does nothing and succeeds.
#pragma once

#include "base/buffer.h"

// Set the first three, and leave the rest zero. In the end, flush it and free what is pending.
struct rejects {
    const char *path;
    int fd;
    char terminator;
    int write_errno; // of the first write that failed
    struct buffer pending;
};

void rejects_add(struct rejects *rejects, struct span record);

// Adds a record whose first `size` bytes lie in a file.
void rejects_add_long(struct rejects *rejects, int fd, uint64_t size, struct span rest);

// Fails if any write so far has.
bool rejects_flush(struct rejects *rejects, struct error *error);
