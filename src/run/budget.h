// Shares out --memory. This is the only place that does; the others are told their limits.
//
//     fixed | input and sink | journal and claims | batches | copies of runs
//
// The first two are what they are. The journal has room for its longest segments, and for the
// claims that are open. If the whole filter then fits, batches are small, and the rest is for
// copies. If not, its large runs are read again for each batch, so one large batch gets the memory
// instead.
//
// Other workers can open claims at any time, so the budget is made anew whenever the journal grows.
// The copies give way first. If even that is not enough, the run is refused.
#pragma once

#include "engine/work.h"

// The most claims that one --pipe command, or a coprocess, holds at once.
#define MOST_HELD_CLAIMS 1000000

// More would only fall out of the processor's cache. A larger batch is claimed in such portions.
#define BEST_BATCH_LINES 131072

// Of the run's own parts.
struct demands {
    size_t other_memory; // the input's beyond its base, and the sink's
    size_t text_size;    // that a batch reserves for each line
    bool can_spool;      // the text of a large batch
    uint32_t most_lines; // that the next batch could use
    size_t held_memory;  // of the batch in hand, by an earlier budget
    bool holds_claims;   // beyond their batch
};

// Of its engines, as they stand.
struct engine_demands {
    unsigned count;
    uint64_t filter_size;
    size_t cache_memory;
    size_t segment_entries; // of the longest segment in hand, without the claims that it carries
    size_t claim_count;     // that it carries, or that are open
    size_t own_claim_count; // of those
    bool is_shared;         // with other workers
};

struct budget {
    uint32_t line_limit; // of a batch, and of a lookup
    bool reads_ahead;    // into a second batch
    bool spools;
    uint32_t claim_limit;
    size_t segment_entries;
    size_t copy_size;
    size_t better_memory; // with which the whole filter would fit; 0 if it does
    size_t needed_memory; // without which the run cannot go on; 0 if it has that
};

struct budget budget_plan(size_t memory, const struct settings *settings,
                          const struct demands *demands, const struct engine_demands *engines);

// The most that the lists of sites may take while they load, which is before anything else.
static inline size_t budget_for_site_lists(size_t memory) {
    return memory - 64 * MIB;
}

// The most for lines that wait for their sites. It then counts as the sink's.
static inline size_t budget_for_backlog(size_t memory, size_t other_memory) {
    return less_by(memory, other_memory) / 2;
}
