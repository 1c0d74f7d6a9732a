// What a filter holds, from its journal and its heads.
#pragma once

#include "filter/filter.h"

struct filter_stats {
    uint64_t item_count;
    uint64_t item_limit; // past which the error rate would not hold
    uint64_t size;       // bytes in the store
    uint32_t most_parts; // that one lookup asks
    uint64_t claimed_count;
    uint64_t forgotten_count; // of the removals that are stored
    struct totals totals;
    double fill;       // the share of the bitmap's bits that are set
    double error_rate; // for the next new URL
    double expected_drops;
};

// As the engine last saw them. Only stats_read() knows the items and rates of a plain bitmap.
struct filter_stats stats_count(struct engine *engine);

// It also sees that every part is there.
bool stats_read(struct filter *filter, struct filter_stats *stats, struct error *error);
