#include "journal/entries.h"

#define FEWEST_ENTRIES 256
#define PREFETCH_DISTANCE 48

// An emptier index seldom needs a second probe. One past this size has to mind its memory.
#define MOST_SPARSE_SLOTS (1U << 21)
#define MOST_QUADRUPLED_SLOTS (1U << 20)

static size_t slot_count(const struct entries *entries) {
    return entries->slots ? entries->slot_mask + (size_t)1 : 0;
}

// All workers read the same journal, and if they all grew their indexes at one moment, the crawl
// would stall. So each has its own load, from 5 to 10 sixteenths.
static size_t most_entries_for(size_t slots) {
    static size_t load;
    load = load ? load : 80 + random_id() % 80;
    return slots < MOST_SPARSE_SLOTS ? slots / 256 * load : slots / 4 * 3;
}

static size_t slots_for(size_t count) {
    size_t slots = 4 * FEWEST_ENTRIES;
    while (most_entries_for(slots) < count) {
        slots *= slots < MOST_QUADRUPLED_SLOTS ? 4 : 2;
    }
    return slots;
}

static void fill_index(struct entries *entries) {
    for (uint32_t i = 0; i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        entries_prefetch(
            entries, entries->items[MIN(i + PREFETCH_DISTANCE, entries->count - 1)].fingerprint);
        *entries_slot(entries, entry->fingerprint, entry->shard) =
            slot_tag_of(entry->fingerprint) | i;
    }
}

static void grow_index(struct entries *entries, size_t count) {
    size_t slots = slots_for(count);
    pages_free(entries->slots, slot_count(entries) * sizeof *entries->slots);
    entries->slots = pages_allocate_filled(slots * sizeof *entries->slots);
    entries->slot_mask = (uint32_t)slots - 1;
    fill_index(entries);
}

// Pages that are never touched cost only address space, so this can be generous.
static void grow_items(struct entries *entries, size_t count) {
    size_t capacity = slots_for(count) < MOST_QUADRUPLED_SLOTS ? most_entries_for(slots_for(count))
                      : count <= MAX_ENTRIES / 8               ? MAX_ENTRIES / 8
                                                               : MAX_ENTRIES;
    entries->items = pages_enlarge(entries->items, entries->capacity * sizeof *entries->items,
                                   capacity * sizeof *entries->items);
    entries->capacity = (uint32_t)capacity;
}

void entries_reserve(struct entries *entries, size_t extra) {
    size_t count = entries->count + extra;
    assert(count <= MAX_ENTRIES);
    if (count > entries->capacity) {
        grow_items(entries, count);
    }
    if (count > most_entries_for(slot_count(entries))) {
        grow_index(entries, count);
    }
}

void entries_free(struct entries *entries) {
    pages_free(entries->items, entries->capacity * sizeof *entries->items);
    pages_free(entries->slots, slot_count(entries) * sizeof *entries->slots);
    *entries = (struct entries){0};
}

void entries_clear(struct entries *entries) {
    if (entries->count > 0) {
        entries->touched_count = MAX(entries->count, entries->touched_count);
        entries->count = 0;
        memset(entries->slots, 0, slot_count(entries) * sizeof *entries->slots);
    }
}

void entries_inherit(struct entries *entries, struct entries *spent, size_t likely_count) {
    if (spent->count <= entries->count ||
        MAX(spent->count, spent->touched_count) > likely_count + likely_count / 4) {
        entries_free(spent);
        return;
    }
    entries_clear(spent);
    for (; spent->count < entries->count; spent->count++) {
        spent->items[spent->count] = entries->items[spent->count];
    }
    entries_free(entries);
    *entries = *spent;
    *spent = (struct entries){0};
    fill_index(entries);
}

// Clearing the index costs as much as it is large, so it waits for that many to drop.
void entries_tidy(struct entries *entries, size_t held_count) {
    uint32_t count = entries->count;
    if (count - held_count <= entries->slot_mask / 16) {
        return;
    }
    entries_clear(entries);
    for (uint32_t i = 0; i < count; i++) {
        if (entries->items[i].state == ENTRY_HELD) {
            entries_add(entries, entries->items[i]);
        }
    }
}

size_t entries_memory(const struct entries *entries) {
    return MAX(entries->count, entries->touched_count) * sizeof *entries->items +
           slot_count(entries) * sizeof *entries->slots;
}

size_t entries_memory_for(size_t count) {
    return count * sizeof(struct entry) + slots_for(count) * sizeof(uint32_t);
}
