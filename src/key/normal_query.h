// The rules "query" and "tracking". A query starts with "?", its parameters are separated by "&",
// and a name ends at "=".
#pragma once

#include "base/buffer.h"

#include <stdint.h>

// The most work space for each byte of a query, with the copy that sorting makes.
#define QUERY_SCRATCH_PER_BYTE 8

bool is_normal_query(struct span query, uint32_t rules);

// Writes no more than the size of the query, and returns the end of what it wrote.
char *put_normal_query(char *start, struct span query, uint32_t rules, struct buffer *scratch);
