// Shares out the process's 256 MiB. A filter that fits is kept whole, and batches can be small.
// One that does not is read again for each batch, so then the batches get the memory.
#pragma once

#include "filter/census.h"

struct demands {
    const struct settings *settings;
    uint64_t layer_size;  // of all the filters in use
    uint32_t most_layers; // in one shard
    size_t input_memory;  // beyond the reader's base
    size_t batch_memory;  // that the batches hold now
};

struct budget {
    uint32_t line_limit; // of a batch
    size_t keep_limit;
    size_t work_limit;
};

struct budget budget_plan(const struct demands *demands);
