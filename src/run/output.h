// Standard output, unbuffered, so that it is known at every moment which lines are out whole.
#pragma once

#include "run/batch.h"

struct output {
    char terminator;
    size_t chunk_limit;
    char *chunk;
    bool is_file;
    bool has_reader;     // a pipe, socket or terminal, which can be slow
    size_t partial_size; // of the line that is written in part
};

void output_open(struct output *output, char terminator);

// Writes on from *line, one system call's worth of the lines that have the verdict, and moves *line
// past those that are then whole. A signal can make that none.
bool output_lines(struct output *output, const struct batch *batch, enum verdict verdict,
                  uint32_t *line, struct error *error);

// The same for one line of its own.
bool output_line(struct output *output, struct span text, bool *is_whole, struct error *error);

// Takes half a line back out of a file, so that the next run's output does not join it.
void output_close(struct output *output);

// Explains, from errno, a write to standard output that failed. Returns false.
bool fail_output(struct error *error);
