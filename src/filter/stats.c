#include "filter/stats.h"

#include "filter/upgrade.h"
#include "filter/verify.h"
#include "old/old.h"

#include <math.h>

struct counting {
    struct filter_stats stats;
    int64_t first_live_epoch;
    int64_t forgotten_count; // the journal can take some away
    uint64_t frozen_count;   // of the items, those in Bloom layers
    double frozen_rate;
};

static void count_shard(struct counting *counting, const struct settings *settings,
                        const struct head *head) {
    struct filter_stats *stats = &counting->stats;
    uint32_t run_count = 0; // of this range so far
    for (uint32_t i = 0; i < head->count; i++) {
        const struct part *part = &head->parts[i];
        run_count = i > head->frozen_count && part->first == part[-1].first ? run_count : 0;
        run_count += part->kind == KIND_RUN;
        stats->most_parts = MAX(stats->most_parts, head->frozen_count + run_count);
        if (part->epoch < counting->first_live_epoch) {
            continue;
        }
        stats->item_count += part->count - part->removal_count;
        counting->forgotten_count += part->removal_count;
        if (part->kind == KIND_BLOOM) {
            counting->frozen_count += part->count;
            counting->frozen_rate += old_layer_error_rate(part) / settings->shard_count;
        }
    }
    stats->item_limit += shard_item_limit(settings, head->frozen_count > 0);
}

static void count_segment(struct counting *counting, const struct cache *cache,
                          const struct segment *segment) {
    counting->stats.size += segment->size;
    for (const struct entry *entry = segment->entries.items;
         entry < segment->entries.items + segment->entries.count; entry++) {
        if (!segment_is_sealed(segment) ||
            cache->shards[entry->shard].head.fold_id != segment->next_id) {
            counting->stats.item_count +=
                entry->state == ENTRY_SETTLED &&
                segment_epochs(segment)[entry->tag] >= counting->first_live_epoch;
            counting->forgotten_count += entry_forgets(entry) - entry_revives(entry);
        }
    }
}

static uint64_t count_live_claims(const struct segment *open, int64_t now) {
    struct owner owner = owner_of_this_process(false);
    uint64_t count = 0;
    for (size_t i = 0; i < segment_worker_count(open); i++) {
        const struct worker_state *worker = segment_worker(open, i);
        count += worker->held_count > 0 && !owner_takes_for_dead(&owner, worker, now)
                     ? worker->held_count
                     : 0;
    }
    return count;
}

// A key can be in several runs, and a forgotten URL stays in its own until a merge meets both.
// Without a window, the lifetime counts tell where between those bounds we are.
static uint64_t count_items(const struct filter_stats *stats, const struct settings *settings) {
    const uint64_t *counts = stats->totals.counts;
    uint64_t least = less_by(stats->item_count, counts[COUNTER_FORGOTTEN]);
    uint64_t counted = less_by(counts[COUNTER_NEW], counts[COUNTER_FORGOTTEN]);
    return settings->window ? less_by(stats->item_count, stats->forgotten_count)
                            : MIN(MAX(counted, least), stats->item_count);
}

// The runs' rate has risen in step with their items, unless a window holds it level. That of Bloom
// layers rose as they filled, and has stayed since they were frozen.
static void estimate_drops(struct counting *counting, const struct settings *settings) {
    struct filter_stats *stats = &counting->stats;
    double added = (double)MAX(stats->totals.counts[COUNTER_NEW], stats->item_count);
    double frozen = fmin((double)counting->frozen_count, added);
    double held = (double)less_by(stats->item_count, counting->frozen_count);
    stats->fill = ldexp(held / settings->shard_count, -(int)settings->key_bits);
    stats->error_rate = stats->fill + counting->frozen_rate;
    stats->expected_drops =
        stats->fill * (added - frozen - held / 2) + counting->frozen_rate * (added - frozen / 2);
}

struct filter_stats stats_count(struct engine *engine) {
    const struct cache *cache = engine_cache(engine);
    const struct mirror *mirror = engine_mirror(engine);
    const struct settings *settings = cache->settings;
    int64_t now = store_now(cache->store);
    struct counting counting = {.first_live_epoch = first_live_epoch(settings, now)};
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        count_shard(&counting, settings, &cache->shards[shard].head);
    }
    count_segment(&counting, cache, &mirror->sealed);
    count_segment(&counting, cache, &mirror->open);

    struct filter_stats *stats = &counting.stats;
    stats->size += cache->size + bitmap_size(settings);
    stats->forgotten_count = (uint64_t)MAX(counting.forgotten_count, 0);
    stats->claimed_count = count_live_claims(&mirror->open, now);
    stats->totals = mirror->exists ? mirror->open.totals : count_old_totals(cache);
    stats->item_count = count_items(stats, settings);
    estimate_drops(&counting, settings);
    return *stats;
}

// Python workers add to the bitmap without a word, so only its bits can tell.
static bool estimate_from_bitmap(const struct filter *filter, struct filter_stats *stats,
                                 struct error *error) {
    const struct settings *settings = &filter->settings;
    size_t size = bitmap_size(settings);
    struct range_read read = {.part = PART_BITMAP, .size = (uint32_t)MIN(size, BITMAP_PIECE_SIZE)};
    uint64_t set_count = 0;
    bool ok = true;
    for (size_t offset = 0; ok && offset < size; offset += read.size) {
        read.offset = (uint32_t)offset;
        read.data = allocate(read.size + sizeof(uint64_t), 1);
        ok = store_read_ranges(filter->store, &read, 1, error);
        for (size_t at = 0; at < read.size; at += sizeof(uint64_t)) {
            set_count += (uint64_t)__builtin_popcountll(load_u64(read.data + at));
        }
        free(read.data);
    }
    double bit_count = ldexp(1, (int)settings->bits);
    stats->fill = (double)set_count / bit_count;
    stats->error_rate = pow(stats->fill, settings->seeds.count);
    double estimate = -bit_count / settings->seeds.count * log1p(-fmin(stats->fill, 1 - 1e-9));
    stats->item_count = MAX((uint64_t)llround(estimate), stats->totals.counts[COUNTER_NEW]);
    stats->expected_drops =
        stats->error_rate * (double)stats->item_count / (settings->seeds.count + 1);
    return ok;
}

bool stats_read(struct filter *filter, struct filter_stats *stats, struct error *error) {
    struct engine *engine = filter_start_engine(filter, false, error);
    if (!engine) {
        return false;
    }
    *stats = stats_count(engine);
    bool ok = filter->settings.scheme == SCHEME_BLOCKED
                  ? verify_ends(engine_cache(engine), error)
                  : estimate_from_bitmap(filter, stats, error);
    engine_close(engine);
    return ok;
}
