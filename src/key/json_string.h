// The strings of JSON. Bytes that are not UTF-8 pass, as they do on a plain line.
#pragma once

#include "base/span.h"

struct json_string {
    struct span body; // between the quotes, as written
    bool has_escapes;
};

// Scans from just after an opening quote. On success the closing quote follows the body; on
// failure the body ends at the fault, which is `end` if the string is cut off.
bool json_string_scan(const char *start, const char *end, struct json_string *string);

// The body itself, or text at `scratch`, which must be as large as the body.
struct span json_string_value(struct json_string string, char *scratch);
