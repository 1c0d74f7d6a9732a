// What a filter holds, for `info`, for planning memory, and for checking room before a copy.
#pragma once

#include "filter/filter.h"

struct census {
    uint64_t item_count;
    uint64_t room;        // items that the present layers can hold
    uint64_t size;        // bytes in the store
    uint64_t layer_size;  // of them, in layers
    uint32_t most_layers; // in one shard
    uint64_t claimed_count;
    uint64_t forgotten_count;
    struct totals totals;

    // Only from census_take().
    double fill; // the share of bits that are set
    double error_rate;
};

// From the heads as the engine last saw them.
struct census census_of_heads(const struct filter *filter, const struct engine *engine);

bool census_take(const struct filter *filter, struct census *census, struct error *error);
