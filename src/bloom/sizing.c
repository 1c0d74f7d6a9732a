#include "bloom/sizing.h"

#include "bloom/probe.h"

#include <math.h>

#define MIN_SHARDS 64
#define MIN_LAYER_SIZE KIB
#define WORD_BITS 64
#define WORDS_PER_GROUP 8

// Redis adds a header to a string before its allocator rounds the size up.
#define STRING_OVERHEAD 64

// The shares of the error rate: half for a first layer, 0.3 for all later ones together. The
// rest is margin for chance, and for the scratch filter of a dry run.
#define FIRST_SHARE 0.5
#define LATER_SHARE 0.3

// A fold writes the newest layers whole. From 8 MiB on, Redis gives a value's memory back to the
// system at once, and so takes nearly three times as long for each byte.
#define BEST_LAYER_SIZE (7 * MIB)

#define LEAST_GROWTH 1.1 // of a shard, by its second layer

// A block's load is Poisson; the classic formula takes the mean, and is too hopeful.
static double block_error_rate(double mean_load, uint32_t group_count) {
    double rate = 0;
    double chance = exp(-mean_load);
    double unset = 1;
    for (int load = 1; load < 3 * mean_load + 60; load++) {
        chance *= mean_load / load;
        unset *= 1 - 1.0 / WORD_BITS;
        rate += chance * __builtin_powi(1 - unset, (int)group_count * WORDS_PER_GROUP);
    }
    return rate;
}

double layer_error_rate(const struct layer *layer, uint64_t item_count) {
    double load = (double)item_count / layer->block_count;
    return load > 8 * WORD_BITS ? 1 : block_error_rate(load, layer->group_count);
}

struct loads {
    double rate;
    double by_group_count[MAX_GROUPS + 1];
};

// The highest mean load of a block that keeps the rate. Every shard asks for the same rates in
// turn, so the last answer is kept.
static const struct loads *loads_for(double rate) {
    static _Thread_local struct loads loads;
    for (uint32_t groups = 1; loads.rate != rate && groups <= MAX_GROUPS; groups++) {
        double low = 1e-6;
        double high = 4 * WORD_BITS;
        while (high > low * 1.001) {
            double middle = sqrt(low * high);
            if (block_error_rate(middle, groups) > rate) {
                high = middle;
            } else {
                low = middle;
            }
        }
        loads.by_group_count[groups] = low;
    }
    loads.rate = rate;
    return &loads;
}

// jemalloc has four size classes from one power of two to the next.
static size_t size_class(double wanted, size_t most_size) {
    size_t size = MIN_LAYER_SIZE;
    for (size_t step = size / 4; (double)size < wanted && size < MIN(most_size, MAX_LAYER_SIZE);) {
        size += step;
        step = size == 8 * step ? 2 * step : step;
    }
    return size;
}

// The smallest layer that holds the items; of two that are as small, the one with fewer probes.
static struct layer shape_for(double item_count, double rate, size_t most_size) {
    const struct loads *loads = loads_for(rate);
    struct layer best = {0};
    size_t best_size = SIZE_MAX;
    for (uint32_t groups = 1; groups <= MAX_GROUPS; groups++) {
        double load = loads->by_group_count[groups];
        size_t block_size = (size_t)groups * GROUP_SIZE;
        size_t size =
            size_class(ceil(item_count / load) * (double)block_size + STRING_OVERHEAD, most_size);
        uint32_t block_count = (uint32_t)((size - STRING_OVERHEAD) / block_size);
        uint64_t capacity = (uint64_t)(block_count * load);
        bool is_best_short = (double)best.capacity < item_count;
        if (size < best_size || (size == best_size && is_best_short && capacity > best.capacity)) {
            best = (struct layer){
                .block_count = block_count, .group_count = groups, .capacity = capacity};
            best_size = size;
        }
    }
    return best;
}

// With room for the fullest shard.
static double shard_share(double item_count, uint32_t shard_count) {
    double mean = item_count / shard_count;
    return mean + 4 * sqrt(mean) + 1;
}

uint32_t sizing_shard_count(uint64_t capacity, double error_rate) {
    uint32_t count = MIN_SHARDS;
    for (; count < MAX_SHARDS; count *= 2) {
        struct layer first = shape_for(shard_share((double)capacity, count),
                                       error_rate * FIRST_SHARE, MAX_LAYER_SIZE);
        if (layer_size(&first) <= BEST_LAYER_SIZE) {
            break;
        }
    }
    return count;
}

static double level_rate(const struct settings *settings, uint32_t level) {
    double share = level == 0 ? FIRST_SHARE : LATER_SHARE / (level * (level + 1.0));
    return settings->error_rate * share / (settings->window ? EPOCHS_PER_WINDOW + 1 : 1);
}

// An epoch starts with room for a little more than the one before it took.
static double first_item_count(const struct settings *settings, const struct head *head,
                               int64_t epoch) {
    double expected = (double)settings->capacity / (settings->window ? EPOCHS_PER_WINDOW : 1);
    uint64_t earlier_items = 0;
    for (const struct layer *layer = head->layers; layer < head->layers + head->layer_count;
         layer++) {
        earlier_items +=
            layer->kind == LAYER_BLOOM && layer->epoch == epoch - 1 ? layer->item_count : 0;
    }
    return fmax(shard_share(expected, settings->shard_count), 1.2 * (double)earlier_items);
}

// A layer doubles the room of its shard's epoch. All shards fill up at once, so if they were alike,
// the whole filter would double at once too. The second layers therefore differ, by just enough
// to spread the shards' later steps evenly, and the filter grows smoothly.
static double later_item_count(const struct settings *settings, const struct head *head,
                               uint32_t shard, const struct layer *newest) {
    if (newest->level == 0) {
        double growth = LEAST_GROWTH * exp2((double)shard / settings->shard_count);
        return (growth - 1) * (double)newest->capacity;
    }
    uint64_t room = 0;
    for (uint32_t i = 0; i < head->layer_count; i++) {
        const struct layer *layer = &head->layers[i];
        room += layer->kind == LAYER_BLOOM && layer->epoch == newest->epoch ? layer->capacity : 0;
    }
    return (double)room;
}

struct layer sizing_next_layer(const struct settings *settings, const struct head *head,
                               uint32_t shard, int64_t epoch, size_t item_count) {
    const struct layer *newest = head_newest_layer(head, LAYER_BLOOM, epoch);
    uint32_t level = newest ? MIN(newest->level + 1, MAX_LAYERS - 1) : 0;
    double usual = newest ? later_item_count(settings, head, shard, newest)
                          : first_item_count(settings, head, epoch);
    double least = (double)item_count / (newest ? 4 : 1); // more would undo the spread
    // Each layer adds to the cost of a lookup, so a large shard still grows by a quarter.
    size_t most_size = newest ? MAX(BEST_LAYER_SIZE, head_size(head) / 4) : MAX_LAYER_SIZE;
    struct layer layer = shape_for(fmax(usual, least), level_rate(settings, level), most_size);
    layer.level = level;
    layer.epoch = epoch;
    return layer;
}

struct layer sizing_next_table(const struct head *head, int64_t epoch, size_t item_count) {
    const struct layer *newest = head_newest_layer(head, LAYER_FORGOTTEN, epoch);
    double wanted = fmax(newest ? 2 * (double)newest->capacity : 0, (double)item_count);
    size_t size =
        size_class(ceil(wanted / BUCKET_LOAD) * BUCKET_SIZE + STRING_OVERHEAD, MAX_LAYER_SIZE);
    uint32_t block_count = (uint32_t)((size - STRING_OVERHEAD) / BUCKET_SIZE);
    return (struct layer){.kind = LAYER_FORGOTTEN,
                          .block_count = block_count,
                          .group_count = BUCKET_SIZE / GROUP_SIZE,
                          .capacity = (uint64_t)block_count * BUCKET_LOAD,
                          .epoch = epoch};
}

uint64_t sizing_full_size(const struct settings *settings) {
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        return (uint64_t)1 << (settings->bits - 3);
    }
    struct layer first = sizing_next_layer(settings, &(struct head){0}, 0, 0, 0);
    return (uint64_t)layer_size(&first) * settings->shard_count *
           (settings->window ? EPOCHS_PER_WINDOW + 1 : 1);
}
