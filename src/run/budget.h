// Shares out the process's 256 MiB. A filter that fits is kept whole, and batches can be small.
// One that does not is read again for each batch, so then the batches get the memory.
#pragma once

#include "bloom/settings.h"

#include <stddef.h>

struct demands {
    size_t engine_memory; // with which the engines would keep all their layers
    size_t other_memory;  // the reader's beyond its base, and the sink's
    size_t batch_memory;  // that the batches hold now
    uint32_t most_lines;  // that a batch could use; 0 for any number
};

struct budget {
    uint32_t line_limit; // of a batch
    size_t engine_limit;
};

struct budget budget_plan(const struct settings *settings, const struct demands *demands);
