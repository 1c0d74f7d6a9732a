// Writes journal entries into the shards: sets the bits of the settled ones, keeps the tables of
// forgotten URLs, adds the layers that this takes and drops the expired ones.
#pragma once

#include "engine/cache.h"

// Set the first group of fields, and then call update_count().
struct update {
    const struct entries *entries;
    const int64_t *epochs; // that the settled entries' tags name
    size_t epoch_count;
    uint64_t fold_id; // a shard whose head has it is left as it is
    uint32_t next_shard;
    uint32_t end_shard;
    bool replaces_format_1; // so each shard is written, and loses that format's parts
    bool lacks_entries;     // some were absorbed, and any shard may have their bits in the cache
    bool saves_room;        // the store has been full

    bool changes_tables; // some entries are of URLs that are or were forgotten
    uint32_t *counts;    // of entries, for each shard

    struct conflicts conflicts;
};

// For a segment's entries, in all shards.
struct update update_of_segment(const struct segment *segment, uint64_t fold_id);

void update_count(struct update *update, const struct settings *settings);
void update_free(struct update *update);

// What a step takes for each of its entries.
#define MEMORY_PER_CHANGE (sizeof(struct entry) + sizeof(struct digest))

// The most shards that one step takes.
#define SHARDS_PER_STEP 64

// Commits as many shards as memory allows, on the heads that the cache has. It moves `next_shard`
// past them; after a conflict it stays, and their heads must be read again.
bool update_step(struct update *update, struct cache *cache, struct error *error);

// Goes back to the first shard whose head shows that it lacks its entries, if there is one.
void update_rewind(struct update *update, const struct cache *cache);

// All of it, from update_count() to update_free(), where no other fold can come between.
bool update_run(struct update *update, struct cache *cache, struct error *error);

// Sets the bits of a segment's entries in the cache's copies alone, for absorb.h. A later update
// commits them.
bool update_copies(const struct segment *segment, struct cache *cache, struct error *error);
