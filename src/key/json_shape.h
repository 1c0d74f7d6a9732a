// A short cut past the scanner. The records of one file nearly always differ only in some of their
// strings, numbers and words. One that differs from a valid sample only in such scalars is valid
// too, and has the wanted value in the same place; the rest needs only to be compared.
#pragma once

#include "base/span.h"

#include <stdint.h>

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

// Takes a valid object or array for the sample, unless it is too large. `wanted` is a scalar in it.
void json_shape_learn(struct json_shape *shape, struct span record, struct span wanted);

// If the record has this shape, gives the wanted scalar as it is written.
bool json_shape_match(const struct json_shape *shape, struct span record, struct span *wanted);
