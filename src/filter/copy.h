// Export and import: copies a filter between any two stores, and verifies all that it reads.
#pragma once

#include "filter/filter.h"

// The source is open, and may be in use; the copy has what contents.h says. It fails if the target
// holds anything, and a copy that fails leaves nothing that looks whole. Its errors are explained.
bool filter_copy(struct filter *source, struct filter *target, struct error *error);
