#include "filter/census.h"

#include "base/memory.h"
#include "bloom/forgotten.h"
#include "bloom/log.h"
#include "bloom/simplehash.h"
#include "bloom/sizing.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

static void count_head(const struct settings *settings, const struct head *head, int64_t now,
                       struct census *census) {
    census->size += log_size(head->log.count) + (size_t)head->forgotten_count * FORGOTTEN_ITEM_SIZE;
    census->most_layers = MAX(census->most_layers, head->layer_count);
    census->forgotten_count += head->forgotten_count;
    census->totals.new_count += head->totals.new_count;
    census->totals.duplicate_count += head->totals.duplicate_count;
    census->totals.error_count += head->totals.error_count;
    census->totals.forget_count += head->totals.forget_count;
    if (!epoch_has_expired(settings, head->log_epoch, now)) {
        census->item_count += head_settled_count(head);
    }
    for (uint32_t i = 0; i < head->layer_count; i++) {
        const struct layer *layer = &head->layers[i];
        census->layer_size += layer_size(layer);
        if (!epoch_has_expired(settings, layer->epoch, now)) {
            census->item_count += layer->item_count;
            census->room += layer->capacity;
        }
    }
    for (uint32_t i = 0; i < head->claim_count; i++) {
        census->claimed_count += head->claims[i].expires > now ? head->claims[i].count : 0;
    }
}

struct census census_of_heads(const struct filter *filter, const struct engine *engine) {
    const struct settings *settings = &filter->store->settings;
    int64_t now = filter->store->operations->now(filter->store);
    struct census census = {0};
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        count_head(settings, engine_head(engine, shard), now, &census);
    }
    census.size +=
        settings->scheme == SCHEME_BLOCKED ? census.layer_size : simplehash_size(settings);
    // A forgotten URL stays in its layer: for ever, or in a window until that expires.
    uint64_t removed = settings->window ? census.forgotten_count : census.totals.forget_count;
    census.item_count -= MIN(removed, census.item_count);
    return census;
}

static void estimate_from_layers(const struct filter *filter, const struct engine *engine,
                                 struct census *census) {
    const struct settings *settings = &filter->store->settings;
    int64_t now = filter->store->operations->now(filter->store);
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        const struct head *head = engine_head(engine, shard);
        for (const struct layer *layer = head->layers; layer < head->layers + head->layer_count;
             layer++) {
            if (!epoch_has_expired(settings, layer->epoch, now)) {
                double fill = -expm1(-(double)layer->item_count / layer->block_count / 64);
                census->fill += fill * (double)layer_size(layer) / (double)census->layer_size;
                census->error_rate +=
                    layer_error_rate(layer, layer->item_count) / settings->shard_count;
            }
        }
    }
}

static bool count_bits(const struct filter *filter, uint64_t *count, struct error *error) {
    size_t size = simplehash_size(&filter->store->settings);
    struct range_read read = {.part = PART_BITMAP, .size = (uint32_t)MIN(size, MAX_TRANSFER_SIZE)};
    bool ok = true;
    for (size_t offset = 0; ok && offset < size; offset += read.size) {
        read.offset = (uint32_t)offset;
        read.data = allocate(read.size, 1);
        do {
            ok = filter->store->operations->read_ranges(filter->store, &read, 1, error);
        } while (retry_again(filter->retry, ok, error));
        for (size_t i = 0; i < read.size; i++) {
            *count += read.data[i] ? (uint64_t)__builtin_popcount((unsigned char)read.data[i]) : 0;
        }
        free(read.data);
    }
    return ok;
}

// Python workers add to the bitmap without a word, so only its bits can tell.
static bool estimate_from_bitmap(const struct filter *filter, struct census *census,
                                 struct error *error) {
    const struct settings *settings = &filter->store->settings;
    uint64_t set_count = 0;
    if (!count_bits(filter, &set_count, error)) {
        return false;
    }
    double bit_count = ldexp(1, (int)settings->bits);
    census->fill = (double)set_count / bit_count;
    census->error_rate = pow(census->fill, settings->seeds.count);
    double estimate = -bit_count / settings->seeds.count * log1p(-fmin(census->fill, 1 - 1e-9));
    census->item_count = MAX((uint64_t)llround(estimate), census->totals.new_count);
    return true;
}

bool census_take(const struct filter *filter, struct census *census, struct error *error) {
    struct engine *engine = filter_start_engine(filter, NULL, error);
    if (!engine) {
        return false;
    }
    *census = census_of_heads(filter, engine);
    estimate_from_layers(filter, engine, census);
    engine_close(engine);
    return filter->store->settings.scheme == SCHEME_BLOCKED ||
           estimate_from_bitmap(filter, census, error);
}
