#include "journal/changes.h"

#include "base/threads.h"

#include <bsd/stdlib.h>

#define PREFETCH_DISTANCE 192 // bytes

// Past this, a bucket of the sort has keys that are not random, and inserting would be quadratic.
#define MOST_INSERTED_COUNT 64

struct __attribute__((packed, aligned(4))) change {
    uint64_t entry;
    uint32_t lot;
};

struct changes changes_new(const struct settings *settings, int64_t now) {
    return (struct changes){settings, first_live_epoch(settings, now), epoch_at(settings, now),
                            .shards =
                                allocate(settings->shard_count, sizeof(struct shard_changes))};
}

void changes_free(struct changes *changes) {
    for (uint32_t shard = 0; changes->shards && shard < changes->settings->shard_count; shard++) {
        buffer_free(&changes->shards[shard].unsorted);
        free(changes->shards[shard].entries);
    }
    free(changes->shards);
    *changes = (struct changes){0};
}

// A URL that was forgotten, and whose new window has ended already, is still forgotten.
inline void changes_add(struct changes *changes, uint32_t shard, uint64_t entry, int64_t epoch,
                        bool was_forgotten) {
    epoch = epoch > changes->present_epoch + 1 ? changes->present_epoch : epoch;
    struct change change = {entry | REMOVAL, REMOVAL_LOT};
    if (!(entry & REMOVAL) && epoch >= changes->first_epoch) {
        change =
            (struct change){entry, 2 * (uint32_t)(epoch - changes->first_epoch) + was_forgotten};
    } else if (!(entry & REMOVAL) && !was_forgotten) {
        return;
    }
    struct buffer *unsorted = &changes->shards[shard].unsorted;
    if (unsorted->capacity - unsorted->size < sizeof change) {
        buffer_reserve(unsorted, sizeof change);
    }
    __builtin_prefetch(unsorted->data + unsorted->size + PREFETCH_DISTANCE, 1);
    memcpy(unsorted->data + unsorted->size, &change, sizeof change);
    unsorted->size += sizeof change;
    changes->count++;
}

static bool is_before(uint32_t shard, uint64_t key, uint32_t other_shard, uint64_t other_key) {
    return shard != other_shard ? shard < other_shard : key < other_key;
}

void changes_add_segment(struct changes *changes, const struct segment *segment,
                         struct key_span span) {
    unsigned key_bits = changes->settings->key_bits;
    for (uint32_t i = 0; key_bits > 0 && i < segment->entries.count; i++) {
        const struct entry *entry = &segment->entries.items[i];
        uint64_t key = key_of(entry->fingerprint, key_bits);
        if (is_before(entry->shard, key, span.first_shard, span.first) ||
            is_before(span.last_shard, span.last, entry->shard, key)) {
            continue;
        }
        if (entry_forgets(entry)) {
            changes_add(changes, entry->shard, key | REMOVAL, 0, false);
        } else if (entry->state == ENTRY_SETTLED) {
            changes_add(changes, entry->shard, key, segment_epochs(segment)[entry->tag],
                        entry->was_forgotten);
        }
    }
}

static int compare_keys(const void *a, const void *b) {
    uint64_t first = ((const struct change *)a)->entry | REMOVAL;
    uint64_t second = ((const struct change *)b)->entry | REMOVAL;
    return (first > second) - (first < second);
}

// Deals them into about as many buckets as there are keys, which leaves nearly all in order.
// Returns the size of the fullest.
static uint32_t deal(const struct change *changes, size_t count, struct change *dealt) {
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, changes[i].entry & ~REMOVAL);
        most = MAX(most, changes[i].entry | REMOVAL);
    }
    int shift = MAX(__builtin_clzll(count) - __builtin_clzll(most - least), 1);
    size_t bucket_count = ((most - least) >> shift) + 1;
    uint32_t *places = allocate(bucket_count, sizeof *places);
    for (size_t i = 0; i < count; i++) {
        places[(changes[i].entry - least) >> shift]++;
    }
    uint32_t fullest = 0;
    for (uint32_t bucket = 0, place = 0; bucket < bucket_count; bucket++) {
        fullest = MAX(fullest, places[bucket]);
        place += places[bucket];
        places[bucket] = place - places[bucket];
    }
    for (size_t i = 0; i < count; i++) {
        dealt[places[(changes[i].entry - least) >> shift]++] = changes[i];
    }
    free(places);
    return fullest;
}

// Every step keeps the changes of one key in their order.
static struct change *sort(const struct change *changes, size_t count) {
    struct change *sorted = reallocate(NULL, count, sizeof *sorted);
    if (deal(changes, count, sorted) > MOST_INSERTED_COUNT) {
        mergesort(sorted, count, sizeof *sorted, compare_keys);
    }
    for (size_t i = 1; i < count; i++) {
        struct change change = sorted[i];
        size_t place = i;
        for (; place > 0 && sorted[place - 1].entry > (change.entry | REMOVAL); place--) {
            sorted[place] = sorted[place - 1];
        }
        sorted[place] = change;
    }
    return sorted;
}

static void sort_shard(void *context, size_t index) {
    struct shard_changes *shard = &((struct changes *)context)->shards[index];
    size_t count = shard->unsorted.size / sizeof(struct change);
    if (count == 0) {
        return;
    }
    struct change *sorted = sort((struct change *)shard->unsorted.data, count);
    buffer_free(&shard->unsorted);
    uint32_t sizes[LOT_COUNT] = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 == count || (sorted[i].entry ^ sorted[i + 1].entry) > REMOVAL) {
            sizes[sorted[i].lot]++;
            sorted[kept++] = sorted[i];
        }
    }
    for (unsigned lot = 1; lot < LOT_COUNT; lot++) {
        shard->ends[lot] = shard->ends[lot - 1] + sizes[lot - 1];
    }
    shard->entries = reallocate(NULL, kept, sizeof *shard->entries);
    for (size_t i = 0; i < kept; i++) {
        shard->entries[shard->ends[sorted[i].lot]++] = sorted[i].entry;
    }
    free(sorted);
}

void changes_sort(struct changes *changes) {
    threads_share(sort_shard, changes, changes->settings->shard_count, changes->count);
}

struct lot changes_lot(const struct changes *changes, uint32_t shard, unsigned index) {
    const struct shard_changes *lots = &changes->shards[shard];
    uint32_t first = index > 0 ? lots->ends[index - 1] : 0;
    return (struct lot){lots->entries ? lots->entries + first : NULL, lots->ends[index] - first,
                        changes->first_epoch + index / 2, index % 2};
}
