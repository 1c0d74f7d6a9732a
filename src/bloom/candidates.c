#include "bloom/candidates.h"

// A table this empty seldom needs a second probe, which is a branch that cannot be predicted.
#define SLOTS_PER_CANDIDATE 8

void candidates_begin(struct candidates *candidates, const struct entry *entries, size_t count) {
    uint32_t *indexes = (uint32_t *)buffer_reserve(&candidates->memory[0], count * sizeof *indexes);
    for (uint32_t i = 0; i < count; i++) {
        indexes[i] = i;
    }
    candidates->entries = entries;
    candidates->indexes = indexes;
    candidates->count = count;
}

void candidates_index(struct candidates *candidates) {
    size_t slot_count = 1;
    while (slot_count < SLOTS_PER_CANDIDATE * candidates->count) {
        slot_count *= 2;
    }
    size_t size = slot_count * sizeof *candidates->slots;
    candidates->slots = memset(buffer_reserve(&candidates->memory[1], size), 0, size);
    candidates->slot_mask = slot_count - 1;
    candidates->standings = (uint8_t *)buffer_reserve(&candidates->memory[2], candidates->count);

    const struct candidates table = *candidates; // which no store below can be taken to change
    for (uint32_t i = 0; i < table.count; i++) {
        uint32_t *slot = candidates_slot(&table, candidate_entry(&table, i)->fingerprint);
        table.standings[i] = *slot ? STANDING_REPEAT : STANDING_NEW;
        *slot = *slot ? *slot : i + 1;
    }
}

void candidates_free(struct candidates *candidates) {
    for (size_t i = 0; i < COUNT_OF(candidates->memory); i++) {
        buffer_free(&candidates->memory[i]);
    }
}
