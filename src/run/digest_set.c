#include "run/digest_set.h"

#include "base/memory.h"

#include <stdlib.h>

#define FIRST_SLOT_COUNT 64

static uint64_t value_of(struct digest digest) {
    return digest.fingerprint ? digest.fingerprint : 1;
}

// The slot that holds the value, or else the free one where it belongs.
static uint64_t *find(const struct digest_set *set, uint64_t value) {
    size_t mask = set->slot_count - 1;
    size_t index = value & mask;
    while (set->slots[index] && set->slots[index] != value) {
        index = (index + 1) & mask;
    }
    return &set->slots[index];
}

static void grow(struct digest_set *set) {
    struct digest_set old = *set;
    set->slot_count = old.slot_count ? 2 * old.slot_count : FIRST_SLOT_COUNT;
    set->slots = allocate(set->slot_count, sizeof *set->slots);
    for (size_t i = 0; i < old.slot_count; i++) {
        if (old.slots[i]) {
            *find(set, old.slots[i]) = old.slots[i];
        }
    }
    free(old.slots);
}

bool digest_set_has(const struct digest_set *set, struct digest digest) {
    return set->count > 0 && *find(set, value_of(digest));
}

void digest_set_add(struct digest_set *set, struct digest digest) {
    if (2 * set->count >= set->slot_count) {
        grow(set);
    }
    uint64_t *slot = find(set, value_of(digest));
    set->count += !*slot;
    *slot = value_of(digest);
}

bool digest_set_remove(struct digest_set *set, struct digest digest) {
    if (!digest_set_has(set, digest)) {
        return false;
    }
    uint64_t *slot = find(set, value_of(digest));
    *slot = 0;
    set->count--;
    // The gap would hide those behind it that had to pass this slot.
    size_t mask = set->slot_count - 1;
    for (size_t i = (size_t)(slot - set->slots + 1) & mask; set->slots[i]; i = (i + 1) & mask) {
        uint64_t value = set->slots[i];
        set->slots[i] = 0;
        *find(set, value) = value;
    }
    return true;
}

void digest_set_free(struct digest_set *set) {
    free(set->slots);
}
