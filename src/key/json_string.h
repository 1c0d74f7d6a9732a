// The strings of JSON. Bytes that are not UTF-8 pass, as they do on a plain line.
#pragma once

#include "base/simd.h"
#include "base/span.h"

struct json_string {
    struct span body; // between the quotes, as written
    bool has_escapes;
};

// The first quote, backslash or control character; or `end`.
static inline const char *json_skip_ordinary(const char *at, const char *end) {
    for (; end - at >= SIMD_WIDTH; at += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(at);
        uint32_t stops = simd_mask((bytes == '"') | (bytes == '\\') | ((bytes & 0xe0) == 0));
        if (stops) {
            return at + __builtin_ctz(stops);
        }
    }
    while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ') {
        at++;
    }
    return at;
}

// Goes on from a backslash to the closing quote, or to the fault.
const char *json_skip_escaped(const char *at, const char *end, bool *is_closed);

// Scans from just after an opening quote. On success the closing quote follows the body; on
// failure the body ends at the fault, which is `end` if the string is cut off.
static inline bool json_string_scan(const char *start, const char *end,
                                    struct json_string *string) {
    const char *at = json_skip_ordinary(start, end);
    if (__builtin_expect(at < end && *at == '"', 1)) {
        *string = (struct json_string){{start, (size_t)(at - start)}, false};
        return true;
    }
    bool is_closed = false;
    *string = (struct json_string){
        {start, (size_t)(json_skip_escaped(at, end, &is_closed) - start)}, true};
    return is_closed;
}

// The body itself, or text at `scratch`, which must be as large as the body.
struct span json_string_value(struct json_string string, char *scratch);
