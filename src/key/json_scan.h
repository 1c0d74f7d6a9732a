// Checks JSON against RFC 8259, and finds the value at a path on the way. NaN and Infinity pass,
// since Python writes them.
//
// This is our own because libraries build a tree: json-c takes 2 microseconds for a record that the
// rest of bfdedup handles in a tenth of one, and memory in proportion to the record. A single pass
// needs neither. The tests compare its results with json-c's.
#pragma once

#include "base/span.h"

#define JSON_MAX_DEPTH 256

static inline bool is_json_blank(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

enum json_outcome {
    JSON_VALID,
    JSON_CUT_OFF, // it is valid as far as the text goes
    JSON_INVALID,
    JSON_TOO_DEEP,
};

struct json_scan {
    enum json_outcome outcome;
    size_t size; // up to the end of the value, or else up to the fault
};

// A name that holds dots matches as many steps; of several matches the last wins.
struct json_search {
    struct span steps;
    char *scratch; // as large as the text

    struct span found;      // the value as it is written; no data if there is none
    struct span other_case; // a name that only its case kept from matching
};

// Scans the value with which the text starts, after any blanks.
struct json_scan json_scan_value(struct span text);
struct json_scan json_search_value(struct span text, struct json_search *search);
