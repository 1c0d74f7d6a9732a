// Shares out --memory. This is the only place that does; the others are told their limits.
//
//     fixed | input | sink | batches | the engine: journal, claims, and copies of layers
//
// The first three are what they are. The batches leave the engine enough for the longest journal,
// since other workers decide its length, and for all the claims that the run can hold. Copies of
// layers take what the journal and the claims are not using, and give way as those grow.
//
// If all the layers fit, batches are small. If not, the layers are read again for each batch, so
// one large batch gets the memory instead.
#pragma once

#include "engine/work.h"

// The most claims that one --pipe command, or a coprocess, holds at once.
#define MOST_HELD_CLAIMS 1000000

struct demands {
    enum task task;
    size_t engine_memory; // with which the engines would keep all their layers
    size_t other_memory;  // the input's beyond its base, and the sink's
    size_t text_size;     // that a batch reserves for each line
    uint32_t most_lines;  // that a batch could use; 0 for any number
    uint32_t held_lines;  // for which the batch in hand has memory, by an earlier budget
    size_t other_claims;  // that other workers have open
    bool is_shared;       // with other workers
    bool holds_claims;    // beyond their batch
};

struct budget {
    uint32_t line_limit; // of a batch
    bool reads_ahead;    // into a second one
    uint32_t claim_limit;
    size_t engine_limit;
    size_t better_memory; // with which all the layers would fit; 0 if they do
};

struct budget budget_plan(size_t memory, const struct settings *settings,
                          const struct demands *demands);
