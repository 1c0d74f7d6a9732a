// A thread that reads and hashes the next batch while the main thread handles the last one.
// A batch ends when it is full, when the input pauses, or when its first line has waited too long.
#pragma once

#include "run/batch.h"

#define FEEDER_BATCH_COUNT 2

struct delivery {
    struct batch *batch; // or NULL
    size_t input_memory; // if not 0, the reader waits for feeder_grant() before it takes this much
};

struct feeder;

// Each batch that it is given comes back filled. It sets the options' will_hold and normal form.
struct feeder *feeder_start(const struct reader_options *options, const struct settings *settings,
                            struct error *error);
void feeder_give(struct feeder *feeder, struct batch *batch);
void feeder_grant(struct feeder *feeder);

// False if nothing comes in that time, or a signal does.
bool feeder_take(struct feeder *feeder, int timeout_ms, struct delivery *delivery);

// After the last batch: whether the input ended without a failure.
bool feeder_result(const struct feeder *feeder, struct error *error);

void feeder_stop(struct feeder *feeder);
