// A layer is a run of equal blocks, of which a URL touches one. It is a Bloom filter, or an exact
// table of forgotten URLs, which outweighs the Bloom filters of its shard (both in probe.h). This
// file says which block a URL touches, and holds a layer's blocks in memory.
#pragma once

#include "base/codec.h"

// A URL as the filter knows it: independent parts of one XXH3-128 hash.
struct digest {
    uint64_t fingerprint; // chooses the bits of a block
    uint32_t block;       // scaled to a layer's number of blocks
    uint32_t shard;
};

// `shard_count` is a power of two.
static inline struct digest digest_of(struct span key, uint32_t shard_count) {
    XXH128_hash_t hash = XXH3_128bits(key.data, key.size);
    return (struct digest){hash.low64, (uint32_t)(hash.high64 >> 32),
                           (uint32_t)hash.high64 & (shard_count - 1)};
}

#define GROUP_SIZE 64
#define MAX_GROUPS 8
#define MAX_LAYER_SIZE (32 * MIB)

enum layer_kind {
    LAYER_BLOOM,
    LAYER_FORGOTTEN,
};

struct layer {
    uint32_t part;
    enum layer_kind kind;
    uint32_t level; // how many Bloom layers of its epoch came before it
    uint32_t block_count;
    uint32_t group_count; // in a block
    uint64_t capacity;
    uint64_t item_count;
    int64_t epoch;
    uint64_t revision; // random, so that a server that goes back in time cannot repeat one
};

static inline size_t layer_block_size(const struct layer *layer) {
    return (size_t)layer->group_count * GROUP_SIZE;
}

static inline size_t layer_size(const struct layer *layer) {
    return layer->block_count * layer_block_size(layer);
}

static inline uint32_t bloom_block_of(const struct layer *layer, const struct digest *digest) {
    return (uint32_t)((uint64_t)digest->block * layer->block_count >> 32);
}

// Format 1 kept only the fingerprints of forgotten URLs, so a table cannot go by more.
static inline uint32_t table_block_of(const struct layer *layer, uint64_t fingerprint) {
    return (uint32_t)((fingerprint >> 32) * layer->block_count >> 32);
}

static inline uint32_t layer_block_of(const struct layer *layer, const struct digest *digest) {
    return layer->kind == LAYER_BLOOM ? bloom_block_of(layer, digest)
                                      : table_block_of(layer, digest->fingerprint);
}

// One command for a block costs a store about as much as moving this many bytes.
#define BLOCK_COMMAND_COST (2 * KIB)

// A layer's bits in this process: all of them, or only the blocks that a batch needs.
struct view {
    struct layer layer;
    char *data; // the held blocks, back to back; NULL while none are held
    size_t size;
    bool is_borrowed; // the data is not the view's to free
    uint64_t *held;   // a bit for each block; NULL if the view is whole
    uint32_t *ranks;  // for each word of `held`, the blocks held before it
    uint64_t *dirty;  // a bit for each block that was changed
};

// Holds every block, all zero unless the view was whole already.
void view_hold_all(struct view *view);

// The same in the caller's memory, which the caller fills.
void view_borrow(struct view *view, char *memory);

// Holds only some blocks: name each with view_want(), then call view_hold_wanted().
void view_want(struct view *view, uint32_t block);
void view_hold_wanted(struct view *view);

void view_release(struct view *view);
void view_mark_clean(struct view *view);
size_t view_memory(const struct view *view);
size_t view_dirty_count(const struct view *view);

// Neighbouring blocks, as bytes of the layer. Start with one that is all zero.
struct stretch {
    size_t offset;
    size_t size;
    char *data;
};

// Goes through the view's `held` or `dirty` blocks.
bool view_next_stretch(const struct view *view, const uint64_t *bits, struct stretch *stretch);

static inline bool view_is_whole(const struct view *view) {
    return view->data && !view->held;
}

static inline void view_mark_dirty(const struct view *view, uint32_t block) {
    view->dirty[block / 64] |= (uint64_t)1 << block % 64;
}

// The block must be held.
static inline char *view_block(const struct view *view, uint32_t block) {
    size_t index = block;
    if (view->held) {
        uint64_t before = view->held[block / 64] & (((uint64_t)1 << block % 64) - 1);
        index = view->ranks[block / 64] + (size_t)__builtin_popcountll(before);
    }
    return view->data + index * layer_block_size(&view->layer);
}
