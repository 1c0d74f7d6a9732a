// What the journal says of URLs, in its order, with a hash index to each URL's latest entry.
#pragma once

#include "bloom/digest.h"

#define POSITION_BITS 22
#define POSITION_MASK ((1U << POSITION_BITS) - 1)
#define MAX_ENTRIES POSITION_MASK
#define MAX_ENTRY_TAG ((1U << 17) - 1)

enum entry_state {
    ENTRY_FREE,
    ENTRY_HELD,
    ENTRY_SETTLED,
};

struct entry {
    uint64_t fingerprint;
    uint32_t block;
    unsigned shard : 11;
    unsigned state : 2;
    unsigned was_forgotten : 1; // when the entry was made
    unsigned is_forgotten : 1;
    unsigned tag : 17; // in the segment's workers if held, and in its epochs if settled
};

// All zero is an empty list.
struct entries {
    struct entry *items;
    uint32_t count;
    uint32_t capacity;
    uint32_t *slots; // 0, or the top bits of a fingerprint above 1 + a position
    uint32_t slot_mask;
};

// Makes room for `extra` more, within MAX_ENTRIES. Entries and slots may move.
void entries_reserve(struct entries *entries, size_t extra);
void entries_free(struct entries *entries);

// What they take, and what so many would.
size_t entries_memory(const struct entries *entries);
size_t entries_memory_for(size_t count);

static inline uint32_t slot_tag_of(uint64_t fingerprint) {
    return (uint32_t)(fingerprint >> 32) & ~POSITION_MASK;
}

static inline struct entry *entry_in_slot(const struct entries *entries, uint32_t slot) {
    return slot ? &entries->items[(slot & POSITION_MASK) - 1] : NULL;
}

// The slot of the URL's latest entry, or the empty one where that would go. Room has been reserved.
static inline uint32_t *entries_slot(const struct entries *entries, uint64_t fingerprint,
                                     uint32_t shard) {
    for (uint32_t at = (uint32_t)fingerprint;; at++) {
        uint32_t *slot = &entries->slots[at & entries->slot_mask];
        if (*slot == 0) {
            return slot;
        }
        if ((*slot & ~POSITION_MASK) == slot_tag_of(fingerprint)) {
            const struct entry *entry = entry_in_slot(entries, *slot);
            if (entry->fingerprint == fingerprint && entry->shard == shard) {
                return slot;
            }
        }
    }
}

// The URL's latest entry, or NULL.
static inline struct entry *entries_find(const struct entries *entries, uint64_t fingerprint,
                                         uint32_t shard) {
    return entries->count ? entry_in_slot(entries, *entries_slot(entries, fingerprint, shard))
                          : NULL;
}

// Adds the latest entry for the URL of this slot.
static inline void entries_put(struct entries *entries, uint32_t *slot, struct entry entry) {
    entries->items[entries->count++] = entry;
    *slot = slot_tag_of(entry.fingerprint) | entries->count;
}

static inline void entries_add(struct entries *entries, struct entry entry) {
    entries_reserve(entries, 1);
    entries_put(entries, entries_slot(entries, entry.fingerprint, entry.shard), entry);
}

static inline void entries_prefetch(const struct entries *entries, uint64_t fingerprint) {
    __builtin_prefetch(&entries->slots[fingerprint & entries->slot_mask]);
}

// Once the slot has arrived. With no branch, so an empty slot fetches the first entry.
static inline void entries_prefetch_entry(const struct entries *entries, uint64_t fingerprint) {
    uint32_t slot = entries->slots[fingerprint & entries->slot_mask];
    bool matches = (slot & ~POSITION_MASK) == slot_tag_of(fingerprint);
    __builtin_prefetch(entries->items + (matches ? slot & POSITION_MASK : 1) - (slot != 0));
}

static inline struct digest entry_digest(const struct entry *entry) {
    return (struct digest){entry->fingerprint, entry->block, entry->shard};
}
