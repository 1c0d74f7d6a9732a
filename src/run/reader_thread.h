// The source of batches. The reader runs on a thread of its own, which fills a batch when it is
// given the turn. While the input trickles, or its sender waits for each answer, a batch is what
// has arrived. While it comes in bulk, the next batch is filled during the work on the last, and
// short pauses are bridged so that batches stay large.
//
// Waking that thread for each line would double a live pipe's delay. So the caller waits for the
// input itself, and takes whole lines of plain text without the thread.
#pragma once

#include "run/batch.h"

struct reader_thread;

// If it `holds_errors`, they are neither reported nor counted before reader_thread_report_errors(),
// and nothing is read ahead.
struct reader_thread *reader_thread_open(const struct reader_options *options, bool holds_errors);
void reader_thread_close(struct reader_thread *self);

// What must become readable before there is a batch to take; -1 if it need not be waited for.
int reader_thread_fd(const struct reader_thread *self);

// The next batch, which may be empty, and is valid until the next call; NULL if it is not ready.
// Unless it was read ahead, it gets the shape, and bulk input may fill it for as long as the last
// batch took to classify.
struct batch *reader_thread_take(struct reader_thread *self, const struct batch_shape *shape,
                                 int64_t classify_time);

// After taking a batch: starts on the next batch, if the input comes in bulk.
void reader_thread_read_ahead(struct reader_thread *self, const struct batch_shape *shape);

// Call this just before a batch is delivered. Input that is there by then was not sent in answer.
void reader_thread_check_flow(struct reader_thread *self);

// Reports the held errors that have fewer than `record_count` records before them, and counts them.
uint64_t reader_thread_report_errors(struct reader_thread *self, uint64_t record_count);
