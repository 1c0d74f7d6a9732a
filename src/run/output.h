// Lines to a descriptor, unbuffered, so that it is known at every moment which are out whole.
#pragma once

#include "base/error.h"
#include "base/span.h"

struct output {
    int fd;
    char terminator;
    bool is_file;
    bool has_reader;     // a pipe, socket or terminal, which can be slow
    bool is_blocked;     // the last write would have had to wait, on a descriptor that does not
    size_t partial_size; // of the line that is written in part
    int reading_fd;      // the same file, for a look at its end; or -1

    // Whole lines for one write.
    char *chunk;
    size_t chunk_size;
    size_t chunk_limit;
};

void output_open(struct output *output, int fd, char terminator);

// Takes half a line back out of a file, so that the next run's output does not join it. The
// descriptor stays open.
void output_close(struct output *output);

// Adds a line to the chunk. False if it does not fit.
static inline bool output_add(struct output *output, struct span text) {
    if (text.size >= output->chunk_limit - output->chunk_size) {
        return false;
    }
    char *end = mempcpy(output->chunk + output->chunk_size, text.data, text.size);
    *end = output->terminator;
    output->chunk_size += text.size + 1;
    return true;
}

// Empties the chunk with one system call, which a signal can cut short. The caller works out from
// *written which lines are whole, and sets partial_size. That must be 0 before.
bool output_chunk(struct output *output, size_t *written, struct error *error);

// Writes on at a line of any size, also with one system call.
bool output_line(struct output *output, struct span text, bool *is_whole, struct error *error);

// Ends the half line that a killed writer has left at the end of a file. False with errno.
bool end_half_line(int fd, char terminator);

bool standard_output_is_file(void);
bool standard_output_sync(struct error *error);

// Explains, from errno, a write to standard output that failed. Returns false.
bool fail_output(struct error *error);
