#include "bloom/forgotten.h"

#include "base/codec.h"

#include <stdlib.h>

// A search mispredicts branches, and so costs as much as sieving many items.
#define SIEVED_PER_LOOKUP 16

static uint64_t fingerprint_at(const struct buffer *set, size_t index) {
    return load_u64(set->data + index * FORGOTTEN_ITEM_SIZE);
}

static char *time_field(const struct buffer *set, size_t index) {
    return set->data + index * FORGOTTEN_ITEM_SIZE + sizeof(uint64_t);
}

// Fingerprints are uniform, so two guesses by proportion land within a few places of the goal.
static char *find_time(const struct buffer *set, uint64_t fingerprint) {
    int64_t count = (int64_t)forgotten_count(set);
    if (count == 0) {
        return NULL;
    }
    int64_t goal = (int64_t)(fingerprint >> 32);
    int64_t guess = goal * count >> 32;
    guess += (goal - (int64_t)(fingerprint_at(set, (size_t)guess) >> 32)) * count >> 32;
    size_t index = (size_t)(guess < 0 ? 0 : guess < count ? guess : count - 1);
    while (index > 0 && fingerprint_at(set, index) > fingerprint) {
        index--;
    }
    while (index + 1 < (size_t)count && fingerprint_at(set, index) < fingerprint) {
        index++;
    }
    return fingerprint_at(set, index) == fingerprint ? time_field(set, index) : NULL;
}

int64_t forgotten_at(const struct buffer *set, uint64_t fingerprint) {
    const char *time = find_time(set, fingerprint);
    return time ? (int64_t)load_u64(time) : 0;
}

void forgotten_make_sieve(const struct buffer *set, size_t lookup_count, struct sieve *sieve) {
    size_t count = forgotten_count(set);
    bool repays = count <= lookup_count * SIEVED_PER_LOOKUP;
    memset(sieve->bits, repays ? 0 : UINT8_MAX, sizeof sieve->bits);
    for (size_t i = 0; repays && i < count; i++) {
        uint16_t bit = (uint16_t)fingerprint_at(set, i);
        sieve->bits[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

static int compare_fingerprints(const void *a, const void *b) {
    uint64_t first = ((const struct entry *)a)->fingerprint;
    uint64_t second = ((const struct entry *)b)->fingerprint;
    return (first > second) - (first < second);
}

void forgotten_add(struct buffer *set, struct entry *entries, size_t count, int64_t time) {
    if (count == 0) {
        return;
    }
    qsort(entries, count, sizeof *entries, compare_fingerprints);
    struct buffer merged = {0};
    buffer_reserve(&merged, set->size + count * FORGOTTEN_ITEM_SIZE);
    size_t old = 0;
    for (size_t added = 0; added < count || old < forgotten_count(set);) {
        bool has_old = old < forgotten_count(set);
        if (has_old && (added == count || fingerprint_at(set, old) < entries[added].fingerprint)) {
            buffer_append(&merged, set->data + old++ * FORGOTTEN_ITEM_SIZE, FORGOTTEN_ITEM_SIZE);
            continue;
        }
        old += has_old && fingerprint_at(set, old) == entries[added].fingerprint;
        put_u64(&merged, entries[added++].fingerprint);
        put_u64(&merged, (uint64_t)time);
    }
    buffer_free(set);
    *set = merged;
}

void forgotten_revive(struct buffer *set, const struct entry *entries, size_t count, int64_t time) {
    bool has_revived = false;
    for (size_t i = 0; i < count; i++) {
        char *field = find_time(set, entries[i].fingerprint);
        if (field && (int64_t)load_u64(field) <= time) {
            store_u64(field, 0);
            has_revived = true;
        }
    }
    if (has_revived) {
        forgotten_prune(set, 0);
    }
}

void forgotten_prune(struct buffer *set, int64_t time) {
    size_t kept = 0;
    for (size_t i = 0; i < forgotten_count(set); i++) {
        if ((int64_t)load_u64(time_field(set, i)) > time) {
            memmove(set->data + kept++ * FORGOTTEN_ITEM_SIZE, set->data + i * FORGOTTEN_ITEM_SIZE,
                    FORGOTTEN_ITEM_SIZE);
        }
    }
    set->size = kept * FORGOTTEN_ITEM_SIZE;
}
