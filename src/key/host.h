// The rule "host": one spelling for an international host, whether it comes in Unicode or in
// Punycode (RFC 3492). libidn2 does this with tables of Unicode, which change, and a stored form
// must not. So the few tables are written out here.
#pragma once

#include "base/span.h"

// Rewrites in place a host whose ASCII is in lower case. Returns the new end, which is no later.
char *respell_host(char *start, const char *end);

#define MAX_LABEL_POINTS 59                           // each takes a byte of DNS's 63, after "xn--"
#define MAX_PUNYCODE_SIZE (10 * MAX_LABEL_POINTS + 1) // no number has more than ten digits

struct label {
    uint32_t points[MAX_LABEL_POINTS];
    size_t count;
};

// Writes up to MAX_PUNYCODE_SIZE bytes, without the "xn--", and returns their end.
char *punycode_encode(const struct label *label, char *out);

// False unless the text is lower-case Punycode for code points that UTF-8 can hold.
bool punycode_decode(struct span text, struct label *label);
