// Moves the reader's records into batches. One thread uses it at a time.
#pragma once

#include "base/buffer.h"
#include "run/batch.h"

// Set the first four, leave the rest zero, and do not move it once it is open.
struct filler {
    struct reader_options options;
    bool holds_errors; // they are neither reported nor counted before filler_report_errors()
    void (*will_hold)(void *context, size_t bytes); // in place of that of the options
    void *context;

    struct reader *reader;
    enum reader_status status;
    struct error error; // after READER_FAILED
    struct chunk chunk;
    size_t taken_count;    // of the chunk's records
    uint64_t record_count; // before the chunk
    struct buffer held_errors;
};

bool filler_open(struct filler *filler, struct error *error);
void filler_close(struct filler *filler);

// Adds to the batch until it is full, the input ends or is silent for `pause_ms`, or a tenth of a
// second has passed. So it may add nothing.
void filler_fill(struct filler *filler, struct batch *batch, int pause_ms);

// What must become readable before there is more to add; -1 if there may be more now.
int filler_fd(const struct filler *filler);

// Reports the held errors that have fewer than `record_count` records before them, and counts them.
uint64_t filler_report_errors(struct filler *filler, uint64_t record_count);
