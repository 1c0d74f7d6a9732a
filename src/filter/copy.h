// Export and import: copies a filter between any two stores, a piece at a time, while it is in use.
#pragma once

#include "filter/filter.h"

// The source is open. The copy has all that was settled when the call began, and no claim. It
// fails if the target holds anything, and a copy that fails leaves nothing that looks whole.
bool filter_copy(struct filter *source, struct filter *target, struct error *error);
