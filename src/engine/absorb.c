#include "engine/absorb.h"

#include "engine/scheme.h"
#include "engine/update.h"

// Absorbing reads every layer whole, and so waits until single blocks would cost this share of it.
#define DENSITY_SHARE 4

// Layers that only just fit leave no memory for more entries than this; or, while half of them are
// still unread, than the second.
#define MOST_WAITING_COUNT 8192
#define MOST_WAITING_COUNT_AT_START (3 * MOST_WAITING_COUNT)

// Lines that come fewer at a time are a live pipe, which must not wait for a long read. So its
// layers are read a shard at a time.
#define FEWEST_BULK_LINES 4096

bool absorb_is_possible(const struct absorber *absorber, const struct mirror *mirror) {
    const struct segment *open = &mirror->open;
    bool was_undone =
        absorber->segment_id == open->id && absorber->dropped_count != open->dropped_count;
    return !scheme_of(mirror->settings)->store_details && mirror->settings->window == 0 &&
           open->live_worker_count <= 1 && !was_undone;
}

static bool has_forgotten_urls(const struct entries *entries) {
    bool has_any = false;
    for (uint32_t i = 0; i < entries->count; i++) {
        has_any |= entries->items[i].was_forgotten | entries->items[i].is_forgotten;
    }
    return has_any;
}

static bool is_worth_it(const struct absorber *absorber, const struct cache *cache) {
    uint64_t cost = absorber->line_count * BLOCK_COMMAND_COST;
    bool is_at_start = cache->kept_size < cache->layer_size / 2;
    return absorber->line_count > 0 &&
           (cost * DENSITY_SHARE >= cache->layer_size ||
            absorber->line_count >=
                (is_at_start ? MOST_WAITING_COUNT_AT_START : MOST_WAITING_COUNT));
}

void absorber_note_call(struct absorber *absorber, uint32_t line_count, uint64_t new_count) {
    absorber->line_count += new_count;
    absorber->is_in_bulk = line_count >= FEWEST_BULK_LINES;
}

bool absorb_if_due(struct absorber *absorber, struct mirror *mirror, struct cache *cache,
                   struct error *error) {
    struct segment *open = &mirror->open;
    bool are_entries_final = open->held_count == 0 && mirror->claims.open_count == 0 &&
                             mirror->claims.ended.size == 0 && !mirror_has_sealed(mirror);
    bool are_copies_possible = cache->layer_size <= cache->keep_limit &&
                               !cache->has_untrusted_heads && !absorb_is_broken(mirror, cache);
    if (!is_worth_it(absorber, cache) || !absorb_is_possible(absorber, mirror) ||
        !are_entries_final || !are_copies_possible) {
        return true;
    }
    uint32_t unread = cache_first_unread_shard(cache);
    if (!absorber->is_in_bulk && unread < mirror->settings->shard_count) {
        return cache_keep_shard(cache, unread, error);
    }
    *absorber = (struct absorber){.segment_id = open->id, .dropped_count = UINT32_MAX};
    if (has_forgotten_urls(&open->entries)) {
        return true; // their tables are for a fold to change
    }
    bool ok = update_copies(open, cache, error);
    segment_drop_entries(open);
    absorber->dropped_count = open->dropped_count;
    return ok;
}

static bool has_absorbed(const struct mirror *mirror) {
    return mirror->open.dropped_count + mirror->sealed.dropped_count > 0;
}

bool absorb_is_broken(const struct mirror *mirror, const struct cache *cache) {
    return cache->has_lost_absorbed || (cache->absorbing_count > 0 && !has_absorbed(mirror));
}

bool absorb_undo(struct mirror *mirror, struct cache *cache, struct error *error) {
    cache_drop_absorbed(cache);
    return !has_absorbed(mirror) || mirror_load(mirror, error);
}
