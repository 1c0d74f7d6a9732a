// Finds out whether the parts that the heads name are there, and are what they should be.
#pragma once

#include "engine/cache.h"

// Reads the shard's parts whole. It fails at one that is damaged; another call goes on from there.
bool verify_shard(struct cache *cache, uint32_t shard, struct error *error);

// Only that every part is there, with its last byte. This is quick.
bool verify_ends(struct cache *cache, struct error *error);
