// Filters of format 1. Their layers are those of format 2. In place of the journal each shard had
// a log of its own, and a sorted list of forgotten URLs. While a filter is being upgraded, its
// shards are of either format.
#pragma once

#include "engine/scheme.h"

// For reading such a filter as it is.
const struct scheme_operations *format1_scheme(const struct settings *settings);

// What a head of format 1 has beside its layers.
struct format1_head {
    uint64_t counts[COUNTER_COUNT];
    uint64_t log_sum;
    uint32_t log_count;
    int64_t log_epoch;
    uint64_t forgotten_checksum;
    uint32_t forgotten_count;
    uint32_t settled_count; // in the log
    uint64_t size;          // of the log and the list
    struct span claims;     // in the shard's record
};

// False if the shard is of format 2.
bool format1_describe(const struct cache *cache, uint32_t shard, struct format1_head *old);

// The shard's settled and forgotten URLs, as a journal would have them; none if it is of format 2.
// They go with the head that the cache has afterwards. The settled ones are of the `epoch`.
bool format1_read_entries(struct cache *cache, uint32_t shard, struct entries *entries,
                          int64_t *epoch, struct error *error);

// Adds up the lifetime counts of the shards.
struct totals format1_totals(const struct cache *cache);

// Turns a filter of format 1 into one of format 2, in place:
//
//   1. the root gets the new version, which stops release 1, and the state FILTER_UPGRADING;
//   2. the journal is made, with the lifetime counts of the shards;
//   3. each shard's log and forgotten URLs go into its layers, in one commit;
//   4. the root becomes ready.
//
// Every step can be repeated, so it is safe to kill, and for several processes to do at once.

// Takes the root's settings. Afterwards the filter must be found anew.
bool upgrade_filter(struct store *store, struct settings settings, struct error *error);
