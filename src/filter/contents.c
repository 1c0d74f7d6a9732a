#include "filter/contents.h"

#include "bloom/sorted_run.h"

// A stretch ends with the range that brings it to this.
#define STRETCH_COUNT 400000

static bool add_run(const struct contents *contents, const struct part *run, const char *bytes,
                    uint64_t *room_end, struct changes *changes, struct error *error) {
    struct merged merged = {room_end, 0};
    if (!merge_run(&merged, run, bytes)) {
        return fail_part_damaged(error, changes->settings, contents->shard, run->number);
    }
    for (size_t i = entries_below(merged.entries, merged.count, contents->key); i < merged.count;
         i++) {
        uint64_t entry = merged.entries[i];
        changes_add(changes, contents->shard,
                    key_of(entry, changes->settings->key_bits) | (entry & REMOVAL), run->epoch,
                    false);
    }
    return true;
}

// Adds nothing if the shard turns stale.
static bool add_range(const struct contents *contents, const struct range *range,
                      struct changes *changes, struct error *error) {
    struct cache *cache = engine_cache(contents->engine);
    const struct shard *shard = &cache->shards[contents->shard];
    size_t most_count = 0;
    for (uint32_t i = range->begin; i < range->end; i++) {
        cache_want(cache, contents->shard, i, PIECE_WHOLE);
        most_count = MAX(most_count, shard->head.parts[i].count);
    }
    uint64_t *room = cache_borrow(cache, most_count * sizeof *room);
    bool ok = cache_load(cache, error);
    for (uint32_t i = range->begin; ok && !shard->is_stale && i < range->end; i++) {
        ok = shard->head.parts[i].epoch < changes->first_epoch ||
             add_run(contents, &shard->head.parts[i], shard->copies[i].pieces[PIECE_WHOLE].bytes,
                     room + most_count, changes, error);
    }
    cache_release(cache);
    return ok;
}

// Sets *last to the range's last key.
static bool read_range(const struct contents *contents, struct changes *changes, uint64_t *last,
                       struct error *error) {
    struct cache *cache = engine_cache(contents->engine);
    const struct shard *shard = &cache->shards[contents->shard];
    struct conflicts conflicts = {0};
    do {
        struct range range = head_range(&shard->head, contents->key);
        *last = range.last;
        if (contents->key == 0 && contents->take_frozen &&
            !contents->take_frozen(contents->context, contents->shard, changes, error)) {
            return false;
        }
        if (!shard->is_stale && !add_range(contents, &range, changes, error)) {
            return false;
        }
        if (!shard->is_stale) {
            return observer_check(cache->store->retry->observer, error);
        }
    } while (cache_renew(cache, &conflicts, error));
    return false;
}

bool contents_read(struct contents *contents, struct changes *changes, struct error *error) {
    struct key_span span = {contents->shard, .first = contents->key};
    while (changes->count < STRETCH_COUNT && !contents_are_read(contents)) {
        span.last_shard = contents->shard;
        if (!read_range(contents, changes, &span.last, error)) {
            return false;
        }
        contents->key = span.last + 1;
        contents->shard += contents->key == 0;
    }
    const struct mirror *mirror = engine_mirror(contents->engine);
    changes_add_segment(changes, &mirror->sealed, span);
    changes_add_segment(changes, &mirror->open, span);
    return true;
}
