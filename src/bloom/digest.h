// A URL as the filter knows it: independent parts of one XXH3-128 hash.
#pragma once

#include "base/codec.h"

struct digest {
    uint64_t fingerprint; // its top bits are the URL's key in the sorted runs
    uint32_t block;       // only for the Bloom layers of older formats
    uint32_t shard;
};

// `shard_count` is a power of two.
static inline struct digest digest_of(struct span key, uint32_t shard_count) {
    XXH128_hash_t hash = XXH3_128bits(key.data, key.size);
    return (struct digest){hash.low64, (uint32_t)(hash.high64 >> 32),
                           (uint32_t)hash.high64 & (shard_count - 1)};
}
