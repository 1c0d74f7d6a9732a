// A URL as the filter knows it: independent parts of one XXH3-128 digest.
#pragma once

#include "base/buffer.h"

#include <stdint.h>

struct entry {
    uint64_t fingerprint; // chooses the bits of a block, and is the URL's exact name in a shard
    uint32_t block;       // scaled to a layer's number of blocks
    uint32_t position;    // not stored: a line of a batch, or a place in the log
};

// The entries in a buffer that is an array of them.
static inline struct entry *entries_in(const struct buffer *buffer) {
    return (struct entry *)buffer->data;
}

static inline size_t entry_count(const struct buffer *buffer) {
    return buffer->size / sizeof(struct entry);
}

// How many entries, in order of position, come before `position`.
static inline size_t entries_before(const struct buffer *buffer, uint32_t position) {
    size_t low = 0;
    size_t high = entry_count(buffer);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (entries_in(buffer)[middle].position < position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}
