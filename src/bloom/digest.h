// From the compared text to its shard and entry.
#pragma once

#include "base/xxh3.h"
#include "bloom/entry.h"

// `shard_count` is a power of two.
static inline uint32_t digest_key(struct span key, uint32_t shard_count, struct entry *entry) {
    XXH128_hash_t digest = XXH3_128bits(key.data, key.size);
    entry->fingerprint = digest.low64;
    entry->block = (uint32_t)(digest.high64 >> 32);
    return (uint32_t)digest.high64 & (shard_count - 1);
}
