// What the journal says of URLs, in its order, with a hash index to each URL's latest entry.
#pragma once

#include "base/simd.h"
#include "bloom/digest.h"

#define POSITION_BITS 22
#define POSITION_MASK ((1U << POSITION_BITS) - 1)
#define MAX_ENTRIES POSITION_MASK
#define MAX_ENTRY_TAG ((1U << 17) - 1)

// The index is buckets that fill from the left. One is searched at once, without a branch.
#define INDEX_BUCKET_SLOTS 8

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
    uint32_t touched_count; // of the items, by an earlier list in this memory
    uint32_t *slots;        // 0, or the top bits of a fingerprint above a position
    uint32_t slot_mask;
};

// Makes room for `extra` more, within MAX_ENTRIES. Entries and slots may move.
void entries_reserve(struct entries *entries, size_t extra);
void entries_clear(struct entries *entries); // and keeps their memory
void entries_free(struct entries *entries);

// Ends a spent list. If that was about as long as this one is likely to get, this one moves into
// its memory, since fresh pages cost more than filling them.
void entries_inherit(struct entries *entries, struct entries *spent, size_t likely_count);

// For a list that serves as a set: now and then drops all but those that are held.
void entries_tidy(struct entries *entries, size_t held_count);

// What they take, and what so many would.
size_t entries_memory(const struct entries *entries);
size_t entries_memory_for(size_t count);

// Never that of an empty slot.
static inline uint32_t slot_tag_of(uint64_t fingerprint) {
    uint32_t tag = (uint32_t)(fingerprint >> 32) & ~POSITION_MASK;
    return tag | (uint32_t)(tag == 0) << POSITION_BITS;
}

static inline struct entry *entry_in_slot(const struct entries *entries, uint32_t slot) {
    return slot ? &entries->items[slot & POSITION_MASK] : NULL;
}

static inline uint32_t *entries_bucket(const struct entries *entries, uint64_t fingerprint) {
    return &entries->slots[fingerprint * INDEX_BUCKET_SLOTS & entries->slot_mask];
}

// A bit for each of the bucket's slots whose bits under the mask have the value.
static inline uint32_t match_slots(const uint32_t *bucket, uint32_t mask, uint32_t value) {
    simd_words halves[2];
    memcpy(halves, bucket, sizeof halves);
    uint32_t first = simd_word_mask((halves[0] & mask) == value);
    return first | simd_word_mask((halves[1] & mask) == value) << 4;
}

// The slot of the URL's latest entry, or the empty one where that would go. Room has been reserved.
static inline uint32_t *entries_slot(const struct entries *entries, uint64_t fingerprint,
                                     uint32_t shard) {
    for (uint64_t step = 0;; step++) {
        uint32_t *bucket = entries_bucket(entries, fingerprint + step);
        for (uint32_t alike = match_slots(bucket, ~POSITION_MASK, slot_tag_of(fingerprint)); alike;
             alike &= alike - 1) {
            const struct entry *entry = entry_in_slot(entries, bucket[__builtin_ctz(alike)]);
            if (entry->fingerprint == fingerprint && entry->shard == shard) {
                return &bucket[__builtin_ctz(alike)];
            }
        }
        uint32_t empty = match_slots(bucket, UINT32_MAX, 0);
        if (empty) {
            return &bucket[__builtin_ctz(empty)];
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
    *slot = slot_tag_of(entry.fingerprint) | entries->count;
    assert(entries->items);
    entries->items[entries->count++] = entry;
}

static inline void entries_add(struct entries *entries, struct entry entry) {
    entries_reserve(entries, 1);
    entries_put(entries, entries_slot(entries, entry.fingerprint, entry.shard), entry);
}

static inline void entries_prefetch(const struct entries *entries, uint64_t fingerprint) {
    __builtin_prefetch(entries_bucket(entries, fingerprint));
}

// False if the URL surely has no entry. Otherwise it fetches the likely one ahead.
static inline bool entries_may_have(const struct entries *entries, uint64_t fingerprint) {
    const uint32_t *bucket = entries_bucket(entries, fingerprint);
    uint32_t alike = match_slots(bucket, ~POSITION_MASK, slot_tag_of(fingerprint));
    uint32_t likely = bucket[__builtin_ctz(alike | 1U << (INDEX_BUCKET_SLOTS - 1))];
    __builtin_prefetch(&entries->items[likely & POSITION_MASK]);
    return likely != 0;
}

static inline struct digest entry_digest(const struct entry *entry) {
    return (struct digest){entry->fingerprint, entry->block, entry->shard};
}
