// The URLs of a shard that count as new again, whatever its bits say. It is used as it is stored:
// pairs of a fingerprint and the time of forgetting, in order of fingerprint.
#pragma once

#include "bloom/entry.h"

#define FORGOTTEN_ITEM_SIZE 16

static inline size_t forgotten_count(const struct buffer *set) {
    return set->size / FORGOTTEN_ITEM_SIZE;
}

// When it was forgotten, or 0.
int64_t forgotten_at(const struct buffer *set, uint64_t fingerprint);

// Rules out most fingerprints with one load, where forgotten_at() needs a search.
struct sieve {
    uint8_t bits[(UINT16_MAX + 1) / 8];
};

// For too few lookups to repay the work, the sieve lets everything pass.
void forgotten_make_sieve(const struct buffer *set, size_t lookup_count, struct sieve *sieve);

static inline bool sieve_passes(const struct sieve *sieve, uint64_t fingerprint) {
    return sieve->bits[(uint16_t)fingerprint / 8] >> fingerprint % 8 & 1;
}

// The entries are distinct. They are put in order of fingerprint.
void forgotten_add(struct buffer *set, struct entry *entries, size_t count, int64_t time);

// Takes out those of the entries that were forgotten no later than `time`.
void forgotten_revive(struct buffer *set, const struct entry *entries, size_t count, int64_t time);

// Takes out all that were forgotten no later than `time`.
void forgotten_prune(struct buffer *set, int64_t time);
