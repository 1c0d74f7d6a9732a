// A layer's bits in this process: all of them, or only the blocks that a batch needs.
#pragma once

#include "bloom/layer.h"

// One command for a block costs a store about as much as moving this many bytes.
#define BLOCK_COMMAND_COST (2 * KIB)

struct view {
    struct layer layer;
    char *data; // the held blocks, back to back; NULL while none are held
    size_t size;
    uint64_t *held;  // a bit for each block; NULL if the view is whole
    uint32_t *ranks; // for each word of `held`, the blocks held before it
    uint64_t *dirty; // a bit for each block that was changed
};

// Holds every block, all zero unless the view was whole already.
void view_hold_all(struct view *view);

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

bool view_next_held(const struct view *view, struct stretch *stretch);
bool view_next_dirty(const struct view *view, struct stretch *stretch);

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
