// What a process keeps of a shard between batches. Every piece is checked against the head before
// use, and all of it can be thrown away at any time.
#pragma once

#include "bloom/log.h"
#include "bloom/view.h"

struct cached_layer {
    struct view view;
    bool is_loaded; // the view has the layer's bits, and those of the absorbed entries
    bool is_kept;   // beyond the present step
    size_t rent;    // spent on single blocks since the layer last changed
};

// All zero is an empty cache.
struct cache {
    struct cached_layer *layers;
    uint32_t layer_count;
    struct log_mirror mirror;
    uint32_t absorbing_part; // the layer that the mirror's absorbed entries went to
    struct buffer forgotten;
    uint64_t forgotten_checksum; // 0 unless it is loaded
};

// Drops whatever the head shows to be out of date, and gives each of its layers a place.
void cache_follow(struct cache *cache, const struct head *head);

struct cached_layer *cache_layer(const struct cache *cache, uint32_t part);

// Sets the bits of the mirror's settled entries in the open layer, which must be whole and loaded.
void cache_absorb(struct cache *cache, const struct head *head);

// Frees the views that are not kept, and returns the memory that is left.
size_t cache_trim(struct cache *cache);

void cache_clear(struct cache *cache);
