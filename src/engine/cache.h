// The shards as this process knows them: their heads, and copies of the layers that repay keeping.
// Other layers are read for one use, whole or block by block. Any copy can be thrown away,
// though losing one that has absorbed entries (absorb.h) costs a new reading of the journal.
#pragma once

#include "store/store.h"

// The usual working limit.
#define WORKING_SIZE (16 * MIB)

struct cached_layer {
    struct view view;
    bool is_kept;
    bool has_absorbed;
    bool is_stale;      // a kept copy of an earlier revision, of which only the memory is of use
    size_t sparse_cost; // of reading single blocks, since the layer last changed
};

struct shard {
    struct head head;
    struct buffer record;        // that the head came from
    uint64_t stamp;              // 0 if the head is not to be trusted
    struct cached_layer *layers; // one for each of the head's, after cache_follow()
    uint32_t layer_count;
    // While the head and the copies have absorbed entries, the stored head's next_part; or else 0.
    uint32_t stored_next_part;
};

struct cache {
    struct store *store;
    const struct settings *settings;
    head_decoder *decode_head;
    struct shard *shards;
    uint64_t layer_size;      // of them all
    bool has_untrusted_heads; // until the next cache_refresh()

    uint32_t absorbing_count; // of the shards, as in absorb.h
    bool has_lost_absorbed;

    size_t working_limit; // for the layers that are read for one use; a single one can pass it
    size_t keep_limit;
    bool keeps_at_once; // whatever is wanted, if it fits
    size_t kept_size;
    size_t working_size; // of the views that are not kept
    char *working_area;  // which those borrow, since fresh pages cost more than reading a layer
    size_t queued_size;  // of what `reads` will move, or its like in commands
    struct buffer reads; // of struct range_read
};

// It starts with no heads, and keeps nothing.
void cache_init(struct cache *cache, struct store *store, const struct settings *settings,
                head_decoder *decode_head);
void cache_free(struct cache *cache);

// Drops copies until the rest fit.
void cache_set_keep_limit(struct cache *cache, size_t limit);

// Reads the heads from `first` up to `end`, and drops the copies that they show to be out of date.
bool cache_read_heads(struct cache *cache, uint32_t first, uint32_t end, struct error *error);

// Reads all heads, and checks that every part is there in full.
bool cache_refresh(struct cache *cache, struct error *error);

// Gives each layer of a head that has changed its place, and its copy if the revision is the same.
void cache_follow(struct cache *cache, struct shard *shard);

// Asks for a layer's blocks for these digests: those at `indexes`, or with NULL the first `count`.
// A count of all its blocks asks for the whole layer, and needs no digests.
// The layer's view holds them after cache_load(), and until cache_release().
void cache_want(struct cache *cache, uint32_t shard, uint32_t layer, const struct digest *digests,
                const uint32_t *indexes, size_t count);

// Queues reads for the blocks that a view holds, of a part that has `size` bytes.
void cache_queue_view(struct cache *cache, uint32_t shard, const struct view *view, size_t size);

static inline bool cache_is_full(const struct cache *cache) {
    return cache->working_size >= cache->working_limit || cache->queued_size >= 2 * WORKING_SIZE;
}

// A part that is short has changed or is damaged: cache_refresh() tells which.
bool cache_load(struct cache *cache, bool *is_short, struct error *error);

// The first shard with a layer that has bits and no good copy; or the number of shards.
uint32_t cache_first_unread_shard(const struct cache *cache);

// Reads copies of that shard's layers. All layers must fit within the limit.
bool cache_keep_shard(struct cache *cache, uint32_t index, struct error *error);

// Ends the use of a layer, or of all of a shard's. Unless `is_sound`, a kept copy goes too.
void cache_release(struct cache *cache, struct cached_layer *layer, bool is_sound);
void cache_release_shard(struct cache *cache, struct shard *shard, bool is_sound);

// Forgets the shards that have absorbed entries.
void cache_drop_absorbed(struct cache *cache);
