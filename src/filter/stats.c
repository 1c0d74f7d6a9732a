// What a filter holds, for `info`, and for checking room before a copy.
#include "bloom/sizing.h"
#include "filter/filter.h"
#include "filter/format1.h"

#include <math.h>

// Of each layer, in pieces that are spread over it.
#define SAMPLE_COUNT 4
#define SAMPLE_SIZE (4 * KIB)

// By which a sample's share of set bits may stray. That of the smallest layer has a standard
// deviation of up to 0.03.
#define FILL_TOLERANCE 0.2

// The forgotten are counted in a signed number, as removals can come before their additions here.
struct counting {
    struct filter_stats stats;
    int64_t forgotten_count;
    int64_t first_live_epoch;
};

static void count_shard(struct counting *counting, const struct cache *cache, uint32_t shard) {
    struct filter_stats *stats = &counting->stats;
    const struct head *head = &cache->shards[shard].head;
    uint32_t bloom_count = 0;
    for (const struct layer *layer = head->layers; layer < head->layers + head->layer_count;
         layer++) {
        bloom_count += layer->kind == LAYER_BLOOM;
        if (layer->epoch >= counting->first_live_epoch && layer->kind == LAYER_BLOOM) {
            stats->item_count += layer->item_count;
            stats->room += layer->capacity;
        } else if (layer->epoch >= counting->first_live_epoch) {
            counting->forgotten_count += (int64_t)layer->item_count;
        }
    }
    stats->most_layers = MAX(stats->most_layers, bloom_count);
    struct format1_head old;
    if (format1_describe(cache, shard, &old)) {
        stats->unfolded_count +=
            old.log_epoch >= counting->first_live_epoch ? old.settled_count : 0;
        stats->size += old.size;
        counting->forgotten_count += old.forgotten_count;
    }
}

static void count_segment(struct counting *counting, const struct cache *cache,
                          const struct segment *segment) {
    counting->stats.size += segment->size;
    for (const struct entry *entry = segment->entries.items;
         entry < segment->entries.items + segment->entries.count; entry++) {
        if (!segment_is_sealed(segment) ||
            cache->shards[entry->shard].head.fold_id != segment->next_id) {
            counting->stats.unfolded_count +=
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

struct filter_stats stats_count(struct engine *engine) {
    const struct cache *cache = engine_cache(engine);
    const struct mirror *mirror = engine_mirror(engine);
    const struct settings *settings = cache->settings;
    int64_t now = store_now(cache->store);
    struct counting counting = {.first_live_epoch = first_live_epoch(settings, now)};
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        count_shard(&counting, cache, shard);
    }
    count_segment(&counting, cache, &mirror->sealed);
    count_segment(&counting, cache, &mirror->open);

    struct filter_stats stats = counting.stats;
    stats.item_count += stats.unfolded_count;
    stats.size +=
        settings->scheme == SCHEME_BLOCKED ? cache->layer_size : simplehash_size(settings);
    stats.forgotten_count = (uint64_t)MAX(counting.forgotten_count, 0);
    stats.claimed_count = count_live_claims(&mirror->open, now);
    stats.totals = mirror->exists ? mirror->open.totals : format1_totals(cache);
    // A forgotten URL stays in its layer, and may have entered the layers again each time that it
    // came back. Without a window, the lifetime counts tell where between those bounds we are.
    const uint64_t *counts = stats.totals.counts;
    uint64_t most = less_by(stats.item_count, stats.forgotten_count);
    uint64_t least = less_by(stats.item_count, counts[COUNTER_FORGOTTEN]);
    uint64_t counted = less_by(counts[COUNTER_NEW], counts[COUNTER_FORGOTTEN]);
    stats.item_count = settings->window ? most : MIN(MAX(counted, least), most);
    return stats;
}

static uint64_t count_bits(const char *bytes, size_t size) {
    uint64_t count = 0;
    for (size_t i = 0; i < size; i++) {
        count += bytes[i] ? (uint64_t)__builtin_popcount((unsigned char)bytes[i]) : 0;
    }
    return count;
}

static double expected_fill(const struct layer *layer, uint64_t item_count) {
    return -expm1(-(double)item_count / layer->block_count / 64);
}

// The journal's URLs count as in the layer that a fold would put them into.
static uint64_t count_after_fold(const struct cache *cache, uint32_t shard,
                                 const struct layer *layer, uint64_t unfolded_count) {
    const struct head *head = &cache->shards[shard].head;
    uint32_t shard_count = cache->settings->shard_count;
    for (const struct layer *later = layer + 1; later < head->layers + head->layer_count; later++) {
        unfolded_count = later->kind == LAYER_BLOOM ? 0 : unfolded_count;
    }
    uint64_t share = unfolded_count / shard_count + (shard < unfolded_count % shard_count);
    return MIN(layer->item_count + share, layer->capacity);
}

// A fold may have filled the layer since its head was read, but not past its capacity.
static void assess_layer(const struct cache *cache, const struct layer *layer,
                         const struct range_read *samples, struct filter_stats *stats) {
    uint64_t count = count_after_fold(cache, samples->shard, layer, stats->unfolded_count);
    double fill = expected_fill(layer, count);
    double error_rate = layer_error_rate(layer, count);
    bool is_altered = false;
    for (const struct range_read *sample = samples;
         sample < samples + SAMPLE_COUNT && !sample->is_short; sample++) {
        double seen = (double)count_bits(sample->data, sample->size) / 8 / sample->size;
        if (seen > expected_fill(layer, layer->capacity) + FILL_TOLERANCE ||
            seen < expected_fill(layer, layer->item_count) - FILL_TOLERANCE) {
            is_altered = true;
            fill += (seen - expected_fill(layer, count)) / SAMPLE_COUNT;
            error_rate += pow(seen, 8.0 * layer->group_count) / SAMPLE_COUNT;
        }
    }
    stats->altered_count += is_altered;
    stats->fill += fill * (double)layer_size(layer) / (double)cache->layer_size;
    stats->error_rate += fmin(error_rate, 1) / cache->settings->shard_count;
}

// Of the shards from `first` up to `end`, in one trip.
static bool sample_layers(const struct cache *cache, uint32_t first, uint32_t end,
                          struct filter_stats *stats, struct error *error) {
    int64_t first_live = first_live_epoch(cache->settings, store_now(cache->store));
    struct buffer reads = {0};
    struct buffer layers = {0};
    for (uint32_t shard = first; shard < end; shard++) {
        const struct head *head = &cache->shards[shard].head;
        for (const struct layer *layer = head->layers; layer < head->layers + head->layer_count;
             layer++) {
            if (layer->kind != LAYER_BLOOM || layer->epoch < first_live) {
                continue;
            }
            size_t size = MIN(layer_size(layer), SAMPLE_SIZE);
            for (size_t i = 0; i < SAMPLE_COUNT; i++) {
                size_t offset = (layer_size(layer) - size) * i / (SAMPLE_COUNT - 1);
                struct range_read read = {shard,          layer->part,       (uint32_t)offset,
                                          (uint32_t)size, allocate(size, 1), false};
                buffer_append(&reads, &read, sizeof read);
            }
            buffer_append(&layers, &layer, sizeof(struct layer *));
        }
    }
    struct range_read *samples = (struct range_read *)reads.data;
    size_t count = reads.size / sizeof *samples;
    bool ok = store_read_ranges(cache->store, samples, count, error);
    for (size_t i = 0; ok && i < count; i += SAMPLE_COUNT) {
        assess_layer(cache, ((struct layer **)layers.data)[i / SAMPLE_COUNT], samples + i, stats);
    }
    for (size_t i = 0; i < count; i++) {
        free(samples[i].data);
    }
    buffer_free(&reads);
    buffer_free(&layers);
    return ok;
}

// Python workers add to the bitmap without a word, so only its bits can tell.
static bool estimate_from_bitmap(const struct filter *filter, struct filter_stats *stats,
                                 struct error *error) {
    const struct settings *settings = &filter->settings;
    size_t size = simplehash_size(settings);
    struct range_read read = {.part = PART_BITMAP, .size = (uint32_t)MIN(size, MAX_TRANSFER_SIZE)};
    uint64_t set_count = 0;
    bool ok = true;
    for (size_t offset = 0; ok && offset < size; offset += read.size) {
        read.offset = (uint32_t)offset;
        read.data = allocate(read.size, 1);
        ok = store_read_ranges(filter->store, &read, 1, error);
        set_count += count_bits(read.data, read.size);
        free(read.data);
    }
    double bit_count = ldexp(1, (int)settings->bits);
    stats->fill = (double)set_count / bit_count;
    stats->error_rate = pow(stats->fill, settings->seeds.count);
    double estimate = -bit_count / settings->seeds.count * log1p(-fmin(stats->fill, 1 - 1e-9));
    stats->item_count = MAX((uint64_t)llround(estimate), stats->totals.counts[COUNTER_NEW]);
    return ok;
}

bool stats_read(const struct filter *filter, struct filter_stats *stats, struct error *error) {
    struct engine *engine = filter_start_engine(filter, false, error);
    if (!engine) {
        return false;
    }
    *stats = stats_count(engine);
    bool ok =
        filter->settings.scheme == SCHEME_BLOCKED || estimate_from_bitmap(filter, stats, error);
    for (uint32_t first = 0, count = filter->settings.shard_count; ok && first < count;
         first += 32) {
        ok = sample_layers(engine_cache(engine), first, MIN(first + 32, count), stats, error);
    }
    engine_close(engine);
    return ok;
}
