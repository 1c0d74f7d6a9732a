// A short cut past the scanner. The records of one file nearly always differ only in their strings,
// numbers and words. One that has the same text between those as a valid record is valid too, and
// has the wanted value in the same place; that takes half the time to check.
#pragma once

#include "base/span.h"
#include "key/simd.h"

#define JSON_SHAPE_MAX_SCALARS 128
#define JSON_SHAPE_MAX_FRAME (4 * KIB)

// All zero fits no record.
struct json_shape {
    size_t scalar_count;
    size_t wanted_index;
    // The record without its scalars, between margins that a load may reach into.
    char frame[SIMD_WIDTH + JSON_SHAPE_MAX_FRAME + SIMD_WIDTH];
    uint16_t gap_sizes[JSON_SHAPE_MAX_SCALARS + 1]; // the frame before each, and after the last
};

// Takes the shape of a valid record, of which `wanted` is a scalar; unless it is too large.
void json_shape_learn(struct json_shape *shape, struct span record, struct span wanted);

// If the record has this shape, gives the wanted scalar as it is written.
bool json_shape_match(const struct json_shape *shape, struct span record, struct span *wanted);
