#include "engine/absorb.h"

#include "engine/update.h"

// Absorbing reads every layer whole, and so waits until single blocks, and the round trips for
// them, would cost this share of that.
#define DENSITY_SHARE 4
#define ROUND_TRIP_COST (8 * KIB)

// Layers that only just fit leave no memory for more entries than this; or, while half of them are
// still unread, than the second.
#define MOST_WAITING_COUNT 8192
#define MOST_WAITING_COUNT_AT_START (3 * MOST_WAITING_COUNT)

// Lines that come fewer at a time are a live pipe, which must not wait for a long read. So its
// layers are read a shard at a time.
#define FEWEST_BULK_LINES 4096

bool absorb_is_possible(const struct mirror *mirror) {
    return mirror->settings->scheme == SCHEME_BLOCKED && mirror->settings->window == 0 &&
           mirror->open.live_worker_count <= 1 && mirror->open.id != mirror->unabsorbed_id;
}

static bool has_forgotten_urls(const struct entries *entries) {
    bool has_any = false;
    for (uint32_t i = 0; i < entries->count; i++) {
        has_any |= entries->items[i].was_forgotten | entries->items[i].is_forgotten;
    }
    return has_any;
}

static bool is_worth_it(const struct absorber *absorber, const struct cache *cache) {
    uint64_t cost =
        absorber->line_count * BLOCK_COMMAND_COST + absorber->call_count * ROUND_TRIP_COST;
    bool is_at_start = cache->kept_size < cache->layer_size / 2;
    return absorber->line_count > 0 &&
           (cost * DENSITY_SHARE >= cache->layer_size ||
            absorber->line_count >=
                (is_at_start ? MOST_WAITING_COUNT_AT_START : MOST_WAITING_COUNT));
}

void absorber_note_call(struct absorber *absorber, uint32_t line_count, uint64_t new_count) {
    absorber->line_count += new_count;
    absorber->call_count++;
    absorber->is_in_bulk = line_count >= FEWEST_BULK_LINES;
}

bool absorb_if_due(struct absorber *absorber, struct mirror *mirror, struct cache *cache,
                   struct error *error) {
    struct segment *open = &mirror->open;
    if (!is_worth_it(absorber, cache) || open->held_count > 0 || mirror_has_sealed(mirror) ||
        !absorb_is_possible(mirror) || cache->layer_size > cache->keep_limit ||
        cache->has_untrusted_heads || absorb_is_broken(mirror, cache)) {
        return true;
    }
    uint32_t unread = cache_first_unread_shard(cache);
    if (!absorber->is_in_bulk && unread < mirror->settings->shard_count) {
        return cache_keep_shard(cache, unread, error);
    }
    *absorber = (struct absorber){0};
    if (has_forgotten_urls(&open->entries)) {
        mirror->unabsorbed_id = open->id;
        return true;
    }
    struct update update = update_of_segment(open, random_id());
    update.has_absorbed = false;
    update.only_absorbs = true;
    update_count(&update, mirror->settings);
    bool ok = true;
    while (ok && update.next_shard < update.end_shard && !cache->has_lost_absorbed) {
        ok = observer_check(mirror->store->retry->observer, error) &&
             update_step(&update, cache, error);
    }
    cache->has_lost_absorbed |= !ok;
    update_free(&update);
    segment_drop_entries(open, mirror->worker);
    return ok;
}

static bool has_absorbed(const struct mirror *mirror) {
    return mirror->open.absorbed_count + mirror->sealed.absorbed_count > 0;
}

bool absorb_is_broken(const struct mirror *mirror, const struct cache *cache) {
    return cache->has_lost_absorbed || (cache->absorbing_count > 0 && !has_absorbed(mirror));
}

bool absorb_undo(struct mirror *mirror, struct cache *cache, struct error *error) {
    cache_drop_absorbed(cache);
    bool ok = !has_absorbed(mirror) || mirror_reload(mirror, error);
    mirror->unabsorbed_id = mirror->open.id;
    return ok;
}
