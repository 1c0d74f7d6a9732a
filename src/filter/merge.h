// Makes a filter remember all that others have seen.
//
// It is a fold whose keys come from elsewhere. The target's own journal is folded first, so that
// its runs alone tell what it knows and has forgotten. Each commit only adds, so a kill is safe,
// and workers can go on meanwhile.
#pragma once

#include "filter/filter.h"

// Fails, and says why, unless the open source is whole as far as its store can tell, and its keys
// mean the same as those of a filter with these settings.
bool merge_check_source(struct filter *source, const struct settings *settings,
                        struct error *error);

// Adds to *added_count as it goes. The errors of both are explained.
bool merge_filter(struct filter *source, struct filter *target, uint64_t *added_count,
                  struct error *error);
