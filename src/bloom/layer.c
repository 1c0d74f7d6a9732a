#include "bloom/layer.h"

static size_t word_count(const struct view *view) {
    return view->layer.block_count / 64 + 1;
}

// The first block from `block` on whose bit has the value, or the number of blocks.
static uint32_t find_bit(const struct view *view, const uint64_t *bits, uint32_t block,
                         bool value) {
    uint32_t end = view->layer.block_count;
    for (; block < end; block = (block | 63) + 1) {
        uint64_t word = (value ? bits[block / 64] : ~bits[block / 64]) >> block % 64;
        if (word) {
            return block + (uint32_t)__builtin_ctzll(word);
        }
    }
    return end;
}

static void hold_blocks(struct view *view, char *data, size_t size) {
    view->data = data;
    view->size = size;
    view->dirty = allocate(word_count(view), sizeof *view->dirty);
}

void view_hold_all(struct view *view) {
    if (!view_is_whole(view)) {
        view_release(view);
        hold_blocks(view, pages_allocate(layer_size(&view->layer)), layer_size(&view->layer));
    }
}

void view_borrow(struct view *view, char *memory) {
    view_release(view);
    hold_blocks(view, memory, layer_size(&view->layer));
    view->is_borrowed = true;
}

void view_want(struct view *view, uint32_t block) {
    if (!view->held) {
        view->held = allocate(word_count(view), sizeof *view->held);
    }
    view->held[block / 64] |= (uint64_t)1 << block % 64;
}

void view_hold_wanted(struct view *view) {
    view->ranks = allocate(word_count(view), sizeof *view->ranks);
    uint32_t count = 0;
    for (size_t i = 0; i < word_count(view); i++) {
        view->ranks[i] = count;
        count += (uint32_t)__builtin_popcountll(view->held[i]);
    }
    size_t size = count * layer_block_size(&view->layer);
    hold_blocks(view, allocate(size, 1), size);
}

void view_release(struct view *view) {
    if (view->held) {
        free(view->data);
    } else if (!view->is_borrowed) {
        pages_free(view->data, view->size);
    }
    free(view->held);
    free(view->ranks);
    free(view->dirty);
    *view = (struct view){.layer = view->layer};
}

void view_mark_clean(struct view *view) {
    memset(view->dirty, 0, word_count(view) * sizeof *view->dirty);
}

size_t view_memory(const struct view *view) {
    size_t index_size = view->held ? sizeof *view->held + sizeof *view->ranks : 0;
    return view->data ? view->size + word_count(view) * (sizeof *view->dirty + index_size) : 0;
}

size_t view_dirty_count(const struct view *view) {
    size_t count = 0;
    for (size_t i = 0; i < word_count(view); i++) {
        count += (size_t)__builtin_popcountll(view->dirty[i]);
    }
    return count;
}

bool view_next_stretch(const struct view *view, const uint64_t *bits, struct stretch *stretch) {
    size_t block_size = layer_block_size(&view->layer);
    uint32_t first = (uint32_t)((stretch->offset + stretch->size) / block_size);
    first = bits ? find_bit(view, bits, first, true) : first;
    if (first == view->layer.block_count) {
        return false;
    }
    uint32_t end = bits ? find_bit(view, bits, first, false) : view->layer.block_count;
    *stretch =
        (struct stretch){first * block_size, (end - first) * block_size, view_block(view, first)};
    return true;
}
