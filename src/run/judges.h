// Where a run's verdicts come from: the filter, and for a run that stores nothing also a scratch
// filter, which notes what would have been stored.
#pragma once

#include "run/batch.h"
#include "run/budget.h"

struct judges {
    enum task task;
    const struct settings *settings; // by which lines are digested
    struct filter *filter;
    struct engine *engine; // NULL if the filter does not exist
    struct filter scratch;
    struct engine *scratch_engine; // or NULL
    unsigned char *previewed_bits; // or NULL
};

// The filter has been opened. It may be missing only for TASK_PREVIEW.
bool judges_open(struct judges *judges, struct filter *filter, enum task task, struct error *error);
void judges_close(struct judges *judges);

bool judges_decide(struct judges *judges, struct batch *batch, struct error *error);

// Adds the filters' part to the demands, applies the budget to the engines, and returns it.
struct budget judges_share_memory(struct judges *judges, struct demands demands);
