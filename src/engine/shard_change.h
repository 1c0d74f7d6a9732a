// One shard's part in an update, from its head to a commit. It does no I/O. It changes the cache's
// head and views in place, and the calls come in the order of their declarations.
#pragma once

#include "engine/update.h"

// Set the first three, and leave the rest zero.
struct shard_change {
    uint32_t shard;
    const struct entry *entries; // in the journal's order
    size_t entry_count;

    uint32_t first_new_part;
    int64_t table_epoch;      // of the tables that take forgotten URLs
    struct buffer digests;    // of the settled entries, by layer; then for the tables
    struct buffer placements; // which of them go into which layer
    struct buffer writes;
    struct buffer patches;
    struct buffer head;
};

// Drops and adds layers, and asks the cache for the blocks that will change.
bool shard_change_plan(struct shard_change *change, const struct update *update,
                       struct cache *cache, int64_t now, struct error *error);

// In place of the next two: changes the blocks, and leaves them in the cache.
void shard_change_absorb(struct shard_change *change, struct cache *cache);

// Changes the blocks, once they are loaded, and describes the commit.
bool shard_change_apply(struct shard_change *change, const struct update *update,
                        struct cache *cache, struct commit *commit, struct error *error);

// Unless the commit is done, the cache forgets the shard.
void shard_change_end(struct shard_change *change, struct cache *cache,
                      const struct commit *commit);
