// The rules "query" and "tracking". Parameters are separated by "&", and a name ends at "=".
#pragma once

#include "base/buffer.h"

#include <stdint.h>

// Work space that is kept between URLs. All zero is ready for use.
struct query_scratch {
    struct buffer text;    // the parameters that stay, each followed by "&"
    struct buffer offsets; // a uint32_t for each of them, when they need sorting
};

// Rewrites in place a query that starts with "?", and returns its new size, which is no larger.
size_t normalize_query(char *query, size_t size, uint32_t rules, struct query_scratch *scratch);

void query_scratch_free(struct query_scratch *scratch);
