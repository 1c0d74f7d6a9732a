// What a fold is to write: for each shard, entries that are sorted by key, in lots by their dates.
// They are added in the order in which they happened, and a key's last one counts.
#pragma once

#include "journal/replay.h"

// Two for each epoch that can be live: for URLs that were new, and for those that were forgotten.
// The last lot is the removals.
#define REMOVAL_LOT (2 * (EPOCHS_PER_WINDOW + 3))
#define LOT_COUNT (REMOVAL_LOT + 1)

// What each takes until it is sorted, with the slack of its list.
#define MEMORY_PER_CHANGE 16

struct shard_changes {
    struct buffer unsorted;
    uint64_t *entries;
    uint32_t ends[LOT_COUNT]; // of the lots in those
};

struct changes {
    const struct settings *settings;
    int64_t first_epoch; // that is live
    int64_t present_epoch;
    struct shard_changes *shards;
    size_t count;
};

struct changes changes_new(const struct settings *settings, int64_t now);
void changes_free(struct changes *changes);

// A removal has no epoch. What a wrong clock has dated ahead starts its window now.
void changes_add(struct changes *changes, uint32_t shard, uint64_t entry, int64_t epoch,
                 bool was_forgotten);

// From a key in one shard to a key in another.
struct key_span {
    uint32_t first_shard;
    uint64_t first;
    uint32_t last_shard;
    uint64_t last;
};

#define ALL_KEYS ((struct key_span){0, 0, MAX_SHARDS, UINT64_MAX})

// Adds what the journal says of those keys.
void changes_add_segment(struct changes *changes, const struct segment *segment,
                         struct key_span span);

// Once, after the last has been added.
void changes_sort(struct changes *changes);

struct lot {
    const uint64_t *entries;
    size_t count;
    int64_t epoch;
    bool was_forgotten;
};

struct lot changes_lot(const struct changes *changes, uint32_t shard, unsigned index);

static inline bool changes_touch(const struct changes *changes, uint32_t shard) {
    return changes->shards[shard].ends[REMOVAL_LOT] > 0;
}
