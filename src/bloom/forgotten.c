#include "bloom/forgotten.h"

#include "base/codec.h"

// A search goes past a slot whose item was removed, and ends at one that never had any.
enum {
    SLOT_UNUSED,
    SLOT_REMOVED,
    FIRST_ITEM
};

static uint64_t item_of(uint64_t fingerprint) {
    return fingerprint < FIRST_ITEM ? FIRST_ITEM : fingerprint;
}

// The slot with the item; or else the first that is free, or NULL.
static inline char *find_slot(const struct view *table, uint64_t item) {
    char *bucket = view_block(table, table_block_of(&table->layer, item));
    char *free_slot = NULL;
    for (uint64_t step = 0; step < BUCKET_SLOTS; step++) {
        char *slot = bucket + (item + step) % BUCKET_SLOTS * sizeof item;
        uint64_t value = load_u64(slot);
        if (value == item) {
            return slot;
        }
        free_slot = !free_slot && value < FIRST_ITEM ? slot : free_slot;
        if (value == SLOT_UNUSED) {
            break;
        }
    }
    return free_slot;
}

static void set_slot(const struct view *table, uint64_t fingerprint, char *slot, uint64_t value) {
    store_u64(slot, value);
    view_mark_dirty(table, table_block_of(&table->layer, fingerprint));
}

// Nearly every search fails within a few slots, which this sees without a branch.
static inline bool is_plainly_absent(const struct view *table, uint64_t item) {
    const char *bucket = view_block(table, table_block_of(&table->layer, item));
    bool has_end = false;
    bool has_item = false;
#pragma GCC unroll 6
    for (uint64_t step = 0; step < 6; step++) {
        uint64_t value = load_u64(bucket + (item + step) % BUCKET_SLOTS * sizeof item);
        has_end |= value == SLOT_UNUSED;
        has_item |= value == item;
    }
    return has_end & !has_item;
}

bool forgotten_has(const struct view *table, uint64_t fingerprint) {
    if (is_plainly_absent(table, item_of(fingerprint))) {
        return false;
    }
    const char *slot = find_slot(table, item_of(fingerprint));
    return slot && load_u64(slot) >= FIRST_ITEM;
}

bool forgotten_add(const struct view *table, uint64_t fingerprint) {
    char *slot = find_slot(table, item_of(fingerprint));
    if (slot) {
        set_slot(table, fingerprint, slot, item_of(fingerprint));
    }
    return slot != NULL;
}

bool forgotten_remove(const struct view *table, uint64_t fingerprint) {
    bool is_there = forgotten_has(table, fingerprint);
    if (is_there) {
        set_slot(table, fingerprint, find_slot(table, item_of(fingerprint)), SLOT_REMOVED);
    }
    return is_there;
}
