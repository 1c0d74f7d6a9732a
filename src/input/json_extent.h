// How far the JSON record at the start of a framer's text reaches, whether it is good or broken.
#pragma once

#include "base/error.h"
#include "input/framer.h"
#include "key/json_scan.h"

static inline bool is_json_opener(char c) {
    return c == '{' || c == '[';
}

// Scans the value, and as much after it as shows that it has ended. Until the text is over,
// JSON_CUT_OFF asks for more. The result does not depend on how the text arrives.
struct json_scan json_extent_scan(const struct framer *framer, bool is_in_array);

enum json_damage {
    JSON_BAD_LINE,  // the fault is in the record's first line
    JSON_CUT_LINE,  // that line lacks its end
    JSON_BAD_BLOCK, // the record is pretty-printed
};

// For a scan that found no valid record, and cannot have more text.
enum json_damage json_extent_explain(const struct framer *framer, struct json_scan scan,
                                     struct error *error);
