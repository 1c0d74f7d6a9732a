// Where a run's verdicts come from: the filter, and for a run that stores nothing also a scratch
// filter or bitmap, which notes what would have been stored.
#pragma once

#include "filter/filter.h"
#include "run/budget.h"
#include "run/line_list.h"

struct lookup {
    const struct settings *settings; // by which lines are digested
    struct engine *engine;           // NULL if the filter does not exist
    struct filter scratch;
    struct engine *scratch_engine; // or NULL
    unsigned char *previewed_bits; // or NULL
    struct line_list gathered;
};

// For a run of this task. Call lookup_close() after a failure too.
bool lookup_open(struct lookup *lookup, const struct filter *filter, enum task task,
                 struct error *error);
void lookup_close(struct lookup *lookup);

// Sets every line's verdict. With TASK_PREVIEW, repeats of earlier lines are duplicates.
bool lookup_classify(struct lookup *lookup, enum task task, const struct work *work,
                     struct error *error);

// Claims those lines that TASK_LOOK has called new, and corrects their verdicts.
bool lookup_claim_new(struct lookup *lookup, const struct work *work, struct error *error);

// As the engine's, for all the engines in use.
bool lookup_tick(struct lookup *lookup, struct error *error);
int64_t lookup_next_tick(const struct lookup *lookup);

// Adds the engines' part to the demands, gives them their share, and returns the most lines that
// a batch may have.
uint32_t lookup_share_memory(struct lookup *lookup, struct demands demands);
