// Where a run's verdicts come from: the filter's engine, and for a run that stores nothing also a
// scratch filter or bitmap, which notes what would have been stored.
#pragma once

#include "filter/filter.h"
#include "run/budget.h"
#include "run/line_list.h"

struct engines {
    const struct settings *settings; // by which lines are digested
    struct engine *main;             // NULL if the filter does not exist
    struct filter scratch_filter;
    struct engine *scratch;        // or NULL
    unsigned char *previewed_bits; // or NULL
    struct line_list gathered;
};

// For a run of this task. Call engines_close() after a failure too.
bool engines_open(struct engines *engines, const struct filter *filter, enum task task,
                  struct error *error);
void engines_close(struct engines *engines);

// Sets every line's verdict. With TASK_PREVIEW, repeats of earlier lines are duplicates.
bool engines_classify(struct engines *engines, enum task task, const struct work *work,
                      struct error *error);

// Claims those lines that TASK_LOOK has called new, and corrects their verdicts.
bool engines_claim_new(struct engines *engines, const struct work *work, struct error *error);

// As the engine's, for all the engines in use.
bool engines_tick(struct engines *engines, struct error *error);
int64_t engines_next_tick(const struct engines *engines);

// Adds the engines' part to the demands, gives them their share, and returns the most lines that
// a batch may have.
uint32_t engines_share_memory(struct engines *engines, struct demands demands);
