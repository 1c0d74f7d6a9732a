// What a filter holds, for `info`, and for checking room before a copy.
#pragma once

#include "filter/filter.h"

struct filter_stats {
    uint64_t item_count;
    uint64_t unfolded_count; // of those, the ones whose bits are not set yet
    uint64_t room;           // items that the present layers can hold
    uint64_t size;           // bytes in the store
    uint32_t most_layers;    // Bloom layers in one shard
    uint64_t claimed_count;
    uint64_t forgotten_count;
    struct totals totals;

    // Only from stats_read().
    double fill; // the share of bits that are set
    double error_rate;
    uint32_t altered_count; // of layers whose bits do not fit their count of items
};

// From the journal and the heads, as the engine last saw them.
struct filter_stats stats_count(struct engine *engine);

// The same, with a look at the real bits.
bool stats_read(const struct filter *filter, struct filter_stats *stats, struct error *error);
