// The query: its parameters' order, which of them stay, and the rule "values". A query starts with
// "?", its parameters are separated by "&", and a name ends at "=".
#pragma once

#include "base/buffer.h"
#include "key/normal/params.h"

// The most work space for each byte of a query, with the copy that sorting makes.
#define QUERY_SCRATCH_PER_BYTE 8

// True only if put_normal_query() would change nothing.
bool is_normal_query(struct span query, struct param_rules params);

// Writes no more than the size of the query, and returns the end of what it wrote.
char *put_normal_query(char *start, struct span query, struct param_rules params,
                       struct buffer *scratch);
