// Which parameters do not count: the rules "tracking" and "session", and --ignore-param.
#pragma once

#include "base/buffer.h"
#include "key/text.h"

struct param_rules {
    uint32_t rules;      // of enum normal_rule
    const char *ignored; // as ignored_params_add() makes it, and not empty; or NULL
};

struct parameter {
    struct span text;
    struct span name; // the text before its first "="
};

bool is_tracking_name(struct span name);
bool is_session_parameter(const struct parameter *parameter);

// The patterns are as `ignored` above. Case counts, and escapes do not.
bool name_matches_any(struct span name, const char *patterns);

// Leaves out each ";jsessionid=..." and the like. The text may lie where it is written, or after.
char *put_without_sessions(char *out, struct span text);

// Takes one byte of a name that is not empty, as a server would decode it.
static inline int take_name_byte(struct span *name) {
    int escaped = escaped_byte(*name);
    int byte = escaped >= 0 ? escaped : name->data[0] == '+' ? ' ' : (unsigned char)name->data[0];
    *name = span_after(*name, escaped >= 0 ? 3 : 1);
    return byte;
}

// The query: its parameters' order, which of them stay, and the rule "values". A query starts with
// "?", its parameters are separated by "&", and a name ends at "=".

// The most work space for each byte of a query, with the copy that sorting makes.
#define QUERY_SCRATCH_PER_BYTE 8

// True only if put_normal_query() would change nothing.
bool is_normal_query(struct span query, struct param_rules params);

// Writes no more than the size of the query, and returns the end of what it wrote.
char *put_normal_query(char *start, struct span query, struct param_rules params,
                       struct buffer *scratch);
