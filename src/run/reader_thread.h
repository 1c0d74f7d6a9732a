// The source of batches. While the input trickles, or its sender waits for each answer, a batch is
// what has arrived, read on the caller's thread. While it comes in bulk, a second thread fills the
// next batch during the work on the last, and bridges short pauses so that batches stay large.
#pragma once

#include "run/batch.h"

#define FEEDER_BATCH_COUNT 2

struct feeder_options {
    struct reader_options input; // will_hold is not used
    bool holds_errors;           // until feeder_report_errors(); nothing is read ahead then
    // Called within feeder_take(), before the reader's memory rises to `bytes`.
    void (*make_room)(void *context, size_t bytes);
    void *context;
};

struct feeder;

struct feeder *feeder_open(const struct feeder_options *options, struct error *error);
void feeder_close(struct feeder *feeder);

// What must become readable before feeder_take() has anything; -1 if it need not be waited for.
int feeder_fd(const struct feeder *feeder);

// The next batch, which may be empty, and is valid until the next call; NULL if it is not ready.
// Batches that are begun from now on get the shape.
struct batch *feeder_take(struct feeder *feeder, const struct batch_shape *shape);

// Call this just before a batch is delivered. Input that is there by then was not sent in answer.
void feeder_check_flow(struct feeder *feeder);

// See filler_report_errors().
uint64_t feeder_report_errors(struct feeder *feeder, uint64_t record_count);

size_t feeder_batch_memory(const struct feeder *feeder);

// After the last batch: whether the input ended without a failure.
bool feeder_result(const struct feeder *feeder, struct error *error);
