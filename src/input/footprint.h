// Tells the reader's caller of memory before it is taken.
#pragma once

#include <stddef.h>

enum footprint_part {
    FOOTPRINT_RECORDS,
    FOOTPRINT_ZSTD,
    FOOTPRINT_PART_COUNT,
};

struct footprint {
    void (*will_hold)(void *context, size_t bytes); // may be NULL
    void *context;
    size_t parts[FOOTPRINT_PART_COUNT];
};

// Parts never shrink: input that needed the memory once tends to need it again.
void footprint_raise(struct footprint *footprint, enum footprint_part part, size_t bytes);
