// Writes lines to a descriptor, each only while its claim is sure to hold. Nothing is buffered, so
// that it is known at every moment which lines are out whole, and only those are settled.
#pragma once

#include "run/batch.h"
#include "run/state.h"

struct output {
    struct run *run;
    int fd;
    char terminator;
    bool is_file;
    bool has_reader; // a pipe, socket or terminal, which can be slow
    int reading_fd;  // the same file, for a look at its end; or -1

    // Workers that share a pipe take turns, since a write of over PIPE_BUF bytes can be cut into.
    bool takes_turns;
    bool has_turn;
    int64_t unused_since; // the pipe has had room while another had the turn; or 0

    bool has_written_header;
    bool is_blocked;     // the last write would have had to wait, on a descriptor that does not
    size_t partial_size; // of the line that is written in part

    char *chunk; // whole lines for one write
    size_t chunk_limit;
};

// The lines of `work` from `line` up to `end` that are still to be written.
struct printing {
    const struct work *work;
    uint32_t line;
    uint32_t end;
    const struct batch *batch; // whose selected lines are written
    // Without a batch, something is written for every line.
    struct span (*text_of)(void *context, uint32_t line);
    void *context;
};

void output_open(struct output *output, struct run *run, int fd);

// Takes half a line back out of a file, so that the next run's output does not join it. The
// descriptor stays open.
void output_close(struct output *output);

// Makes one write, or waits a while for room, and moves printing->line past the lines that are then
// done with, after a failure too. It is back within a fraction of a second.
bool output_step(struct output *output, struct printing *printing, struct error *error);

// Makes one write of the file's bytes from *offset up to `end`, which ends with a line if it can,
// and moves *offset past what is written. It is back within a fraction of a second.
bool output_copy_some(struct output *output, int fd, uint64_t *offset, uint64_t end,
                      struct error *error);

// After the last write of some lines, or of a file.
void output_end_turn(struct output *output);

// Ends the half line that a killed writer has left at the end of a file. False with errno.
bool end_half_line(int fd, char terminator);
