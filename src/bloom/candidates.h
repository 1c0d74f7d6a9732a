// The entries of a batch that the layers do not know, in an exact table. It finds repeats within
// the batch, and entries of the log are looked up in it.
#pragma once

#include "bloom/entry.h"

enum standing {
    STANDING_NEW,
    STANDING_REPEAT, // of an earlier candidate
    STANDING_KNOWN,
};

// All zero is an empty table. Its memory serves one shard after another.
struct candidates {
    const struct entry *entries;
    uint32_t *indexes;  // into `entries`, in order; the caller narrows them down
    uint8_t *standings; // for each index
    size_t count;
    uint32_t *slots; // 1 + a place in `indexes`, or 0
    size_t slot_mask;
    struct buffer memory[3];
};

// Makes every entry a candidate.
void candidates_begin(struct candidates *candidates, const struct entry *entries, size_t count);

// Fills the table, and gives each candidate that is left its first standing.
void candidates_index(struct candidates *candidates);

void candidates_free(struct candidates *candidates);

static inline const struct entry *candidate_entry(const struct candidates *candidates, size_t at) {
    return &candidates->entries[candidates->indexes[at]];
}

// The slot that holds the first candidate with the fingerprint, or the free one where it would go.
static inline uint32_t *candidates_slot(const struct candidates *candidates, uint64_t fingerprint) {
    size_t slot = fingerprint & candidates->slot_mask;
    while (candidates->slots[slot] &&
           candidate_entry(candidates, candidates->slots[slot] - 1)->fingerprint != fingerprint) {
        slot = (slot + 1) & candidates->slot_mask;
    }
    return &candidates->slots[slot];
}

// The standing of the first candidate with the fingerprint, or NULL.
static inline uint8_t *candidates_find(const struct candidates *candidates, uint64_t fingerprint) {
    uint32_t slot = *candidates_slot(candidates, fingerprint);
    return slot ? &candidates->standings[slot - 1] : NULL;
}
