// A layer is a run of equal blocks, of which a URL touches one. It is a Bloom filter (probe.h), or
// an exact table of forgotten URLs (forgotten.h), which outweighs the Bloom filters of its shard.
#pragma once

#include "bloom/digest.h"

#define GROUP_SIZE 64
#define MAX_GROUPS 8
#define MAX_LAYER_SIZE (32 * MIB)

enum layer_kind {
    LAYER_BLOOM,
    LAYER_FORGOTTEN,
};

struct layer {
    uint32_t part;
    enum layer_kind kind;
    uint32_t level; // how many Bloom layers of its epoch came before it
    uint32_t block_count;
    uint32_t group_count; // in a block
    uint64_t capacity;
    uint64_t item_count;
    int64_t epoch;
    uint64_t revision; // random, so that a server that goes back in time cannot repeat one
};

static inline size_t layer_block_size(const struct layer *layer) {
    return (size_t)layer->group_count * GROUP_SIZE;
}

static inline size_t layer_size(const struct layer *layer) {
    return layer->block_count * layer_block_size(layer);
}

static inline uint32_t bloom_block_of(const struct layer *layer, const struct digest *digest) {
    return (uint32_t)((uint64_t)digest->block * layer->block_count >> 32);
}

// Format 1 kept only the fingerprints of forgotten URLs, so a table cannot go by more.
static inline uint32_t table_block_of(const struct layer *layer, uint64_t fingerprint) {
    return (uint32_t)((fingerprint >> 32) * layer->block_count >> 32);
}

static inline uint32_t layer_block_of(const struct layer *layer, const struct digest *digest) {
    return layer->kind == LAYER_BLOOM ? bloom_block_of(layer, digest)
                                      : table_block_of(layer, digest->fingerprint);
}
