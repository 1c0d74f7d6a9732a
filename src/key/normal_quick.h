// A quick test that spares most URLs the work of normalizing.
#pragma once

#include "base/span.h"

#include <stdint.h>

// True only if the rules would change nothing. A text that fails may still be normal.
bool is_plainly_normal(struct span text, uint32_t rules);
