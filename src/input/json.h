// Checks JSON against RFC 8259, and finds the value at a path on the way. NaN and Infinity pass,
// since Python writes them.
//
// This is our own because libraries build a tree: json-c takes 2 microseconds for a record that the
// rest of bfdedup handles in a tenth of one, and memory in proportion to the record. A single pass
// needs neither. The tests compare its results with json-c's.
#pragma once

#include "base/error.h"
#include "base/span.h"

#define JSON_MAX_DEPTH 256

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

// Scans the value with which the text starts, after any blanks.
struct json_scan json_scan_value(struct span text);

// A short cut past the scanner. The records of one file nearly always differ only in some of their
// strings, numbers and words. One that differs from a valid sample only in such scalars is valid
// too, and has the wanted value in the same place; the rest needs only to be compared.

#define JSON_SHAPE_MAX_SCALARS 128
#define JSON_SHAPE_MAX_SIZE (4 * KIB)

// All zero fits no record.
struct json_shape {
    size_t size;
    size_t scalar_count;
    size_t wanted_index;
    struct {
        uint16_t start;
        uint16_t end;
    } scalars[JSON_SHAPE_MAX_SCALARS];
    char sample[JSON_SHAPE_MAX_SIZE];
};

// The way to one value of a record. A name that holds dots matches as many steps, and of several
// matches the last wins.
struct json_path {
    char *steps;       // with dots between them: ".links[0].url" is "links.0.url", and "." is ""
    bool allows_words; // true, false, and null as an empty value

    struct json_shape shape; // of a recent record
    size_t scan_count;       // of the records that did not have it
};

// Reads what a user typed, and fails if a step is empty. Free the path's steps in any case.
bool json_path_parse(const char *selector, struct json_path *path);

// Finds a string, decoded, or a number or word as it is written. The whole record must be valid,
// but for fields before an object, as in CDXJ. The value is a part of the record, or text at
// `scratch`, which must be as large as the record.
bool json_find(struct span record, struct json_path *path, char *scratch, struct span *value,
               struct error *error);

// Gives the cause of a scan that found no valid value, and returns false.
bool json_explain(struct json_scan scan, struct error *error);

// Removes the blanks between the tokens of a valid value, and returns its new size.
size_t json_minify(char *value, size_t size);
