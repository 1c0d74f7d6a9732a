// Appends the records that failed to the file of --rejects, as they came, so that they can be tried
// again. With no path, every call does nothing and succeeds.
#pragma once

#include "base/buffer.h"

// Set the first three, and leave the rest zero.
struct rejects {
    const char *path;
    int fd;
    char terminator;
    bool is_in_record; // a piece has been added, but not the record's end
    int write_errno;   // of the first write that failed
    struct buffer pending;
};

// Ends an unfinished record, so that what a later run appends is not joined to it.
void rejects_finish(struct rejects *rejects);

// Adds the start or the middle of a record.
void rejects_add_piece(struct rejects *rejects, struct span piece);

// Adds a whole record, or the rest of one, and the terminator.
void rejects_add(struct rejects *rejects, struct span record);

// Fails if any write so far has.
bool rejects_flush(struct rejects *rejects, struct error *error);
