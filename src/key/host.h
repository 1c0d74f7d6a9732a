// Punycode (RFC 3492), for one label of a host and without its "xn--". libidn2 offers it only
// together with tables of Unicode, which change, and a stored form must not.
#pragma once

#include "base/span.h"

#include <stdint.h>

#define MAX_LABEL_POINTS 59                           // each takes a byte of DNS's 63, after "xn--"
#define MAX_PUNYCODE_SIZE (10 * MAX_LABEL_POINTS + 1) // no number has more than ten digits

struct label {
    uint32_t points[MAX_LABEL_POINTS];
    size_t count;
};

// Writes up to MAX_PUNYCODE_SIZE bytes, and returns their end.
char *punycode_encode(const struct label *label, char *out);

// False unless the text is lower-case Punycode for code points that UTF-8 can hold.
bool punycode_decode(struct span text, struct label *label);

// The rule "host". Its few tables are written out here, as a library's change with Unicode.

// Rewrites in place a host whose ASCII is in lower case. Returns the new end, which is no later.
char *respell_host(char *start, const char *end);
