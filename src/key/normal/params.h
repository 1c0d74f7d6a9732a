// Which parameters do not count: the rules "tracking" and "session", and --ignore-param.
#pragma once

#include "key/normal/escapes.h"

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
