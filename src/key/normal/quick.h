// A quick test that spares most URLs the work of normalizing.
#pragma once

#include "key/normal/params.h"

// True only if the rules would change nothing. A text that fails may still be normal.
bool is_plainly_normal(struct span text, struct param_rules params);
