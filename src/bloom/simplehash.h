// The hash of a widespread Python script for crawlers, for sharing its bitmap bit for bit.
#pragma once

#include "bloom/head.h"

#define SIMPLEHASH_DEFAULT_BITS 25
#define SIMPLEHASH_DEFAULT_SEEDS ((struct seeds){7, {5, 7, 11, 13, 31, 37, 61}})

// Writes one bit offset for each seed, as SETBIT counts them. The digest names that set of bits.
struct digest simplehash_digest(const struct settings *settings, struct span key,
                                uint32_t *offsets);

static inline size_t simplehash_size(const struct settings *settings) {
    return (size_t)1 << (settings->bits - 3);
}

// The bitmap as a layer, so that a view can hold it. A tiny bitmap is shorter than its one block.
struct layer simplehash_layer(const struct settings *settings);

// Bit 0 is the high bit of byte 0.
static inline unsigned char simplehash_mask(uint32_t offset) {
    return (unsigned char)(0x80 >> offset % 8);
}
