// Writes changes into the shards as new runs. It merges those with older ones, splits the ranges
// that have grown too large, and drops what has expired.
#pragma once

#include "bloom/policy.h"
#include "engine/cache.h"
#include "journal/changes.h"

// Set the first group of fields, and leave the rest zero. The caller frees the changes.
struct update {
    struct changes changes; // sorted
    uint64_t fold_id;       // a shard whose head has it is left as it is; 0 unless this is a fold
    uint32_t next_shard;
    uint32_t end_shard;
    size_t range_entries; // in place of RANGE_ENTRIES, unless it is 0
    bool may_pass_rate;   // since the filter knows these URLs already

    bool saves_room; // the store is full, so it merges next to nothing

    // A shard that takes several commits, and how far it is under this stamp.
    uint32_t begun_shard;
    uint64_t begun_key;
    uint64_t begun_stamp;

    struct conflicts conflicts;
};

// What a step takes beside the cache's working area: the new runs.
#define UPDATE_MEMORY (8 * MIB)

// The most shards that one step takes.
#define SHARDS_PER_STEP 64

// Commits as many ranges as memory allows, on the heads that the cache has. It moves `next_shard`
// past the shards that are done; the heads from there on must be read again.
//
// A head of an older format is replaced by one of this. A log or a list that it has is dropped, and
// so must be among the changes.
bool update_step(struct update *update, struct cache *cache, struct error *error);

// Goes back to the first shard whose head shows that it lacks its changes, if there is one.
void update_rewind(struct update *update, const struct cache *cache);

// Sorts the changes, takes all the steps, and frees the changes. Not for a fold that others may do.
bool update_run(struct update *update, struct cache *cache, struct error *error);
