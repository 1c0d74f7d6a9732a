#include "engine/cache.h"

// Besides the block itself: its command and its bookkeeping.
#define MEMORY_PER_BLOCK 400

// Only as much of it is touched as the working limit and one more layer take.
#define WORKING_AREA_SIZE (WORKING_SIZE + MAX_LAYER_SIZE)

void cache_init(struct cache *cache, struct store *store, const struct settings *settings,
                head_decoder *decode_head) {
    *cache = (struct cache){store, settings, decode_head,
                            .shards = allocate(settings->shard_count, sizeof *cache->shards),
                            .working_limit = WORKING_SIZE};
}

void cache_release(struct cache *cache, struct cached_layer *layer, bool is_sound) {
    if (!layer->is_kept || !is_sound) {
        cache->kept_size -= layer->is_kept ? layer->view.size : 0;
        cache->has_lost_absorbed |= layer->has_absorbed;
        layer->is_kept = layer->is_stale = layer->has_absorbed = false;
        view_release(&layer->view);
    }
}

void cache_release_shard(struct cache *cache, struct shard *shard, bool is_sound) {
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        cache_release(cache, &shard->layers[i], is_sound);
    }
}

void cache_drop_absorbed(struct cache *cache) {
    for (uint32_t index = 0; index < cache->settings->shard_count; index++) {
        struct shard *shard = &cache->shards[index];
        if (shard->stored_next_part) {
            cache_release_shard(cache, shard, false);
            shard->stamp = 0;
            shard->stored_next_part = 0;
        }
    }
    cache->absorbing_count = 0;
    cache->has_lost_absorbed = false;
    cache->has_untrusted_heads = true;
}

static void free_layers(struct cache *cache, struct shard *shard) {
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        cache->layer_size -= layer_size(&shard->layers[i].view.layer);
        cache_release(cache, &shard->layers[i], false);
    }
    free(shard->layers);
}

void cache_free(struct cache *cache) {
    for (struct shard *shard = cache->shards; shard < cache->shards + cache->settings->shard_count;
         shard++) {
        free_layers(cache, shard);
        head_free(&shard->head);
        buffer_free(&shard->record);
    }
    free(cache->shards);
    pages_free(cache->working_area, WORKING_AREA_SIZE);
    buffer_free(&cache->reads);
}

void cache_set_keep_limit(struct cache *cache, size_t limit) {
    cache->keep_limit = limit;
    if (cache->layer_size <= limit) {
        pages_free(cache->working_area, WORKING_AREA_SIZE);
        cache->working_area = NULL;
    }
    for (uint32_t index = cache->settings->shard_count; cache->kept_size > limit && index-- > 0;) {
        cache_release_shard(cache, &cache->shards[index], false);
    }
}

static bool is_same_layer(const struct layer *a, const struct layer *b) {
    return a->part == b->part && a->block_count == b->block_count &&
           a->group_count == b->group_count;
}

void cache_follow(struct cache *cache, struct shard *shard) {
    const struct head *head = &shard->head;
    struct cached_layer *layers = allocate(head->layer_count, sizeof *layers);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        for (struct cached_layer *old = shard->layers; old < shard->layers + shard->layer_count;
             old++) {
            if (is_same_layer(&old->view.layer, &head->layers[i])) {
                layers[i] = *old;
                if (old->view.layer.revision != head->layers[i].revision) {
                    layers[i].is_stale = old->is_kept;
                    layers[i].sparse_cost = 0;
                }
                *old = (struct cached_layer){.view.layer = old->view.layer};
            }
        }
        layers[i].view.layer = head->layers[i];
    }
    free_layers(cache, shard);
    shard->layers = layers;
    shard->layer_count = head->layer_count;
    cache->layer_size += head_size(head);
}

static bool take_head(struct cache *cache, struct head_read *read, struct error *error) {
    struct shard *shard = &cache->shards[read->shard];
    if (read->record.size == 0) {
        return fail_head_damaged(error, cache->settings, read->shard, "missing");
    }
    if (shard->stamp == 0 || !span_equal(buffer_span(&read->record), buffer_span(&shard->record))) {
        cache->has_lost_absorbed |= shard->stored_next_part != 0;
        bool ok = cache->decode_head(buffer_span(&read->record), cache->settings, read->shard,
                                     &shard->head, error);
        cache_follow(cache, shard);
        buffer_free(&shard->record);
        shard->record = read->record;
        read->record = (struct buffer){0};
        if (!ok) {
            return false;
        }
    }
    shard->stamp = read->stamp;
    return true;
}

bool cache_read_heads(struct cache *cache, uint32_t first, uint32_t end, struct error *error) {
    struct head_read *reads = allocate(end - first, sizeof *reads);
    for (uint32_t shard = first; shard < end; shard++) {
        reads[shard - first].shard = shard;
    }
    bool ok = store_read_heads(cache->store, reads, end - first, error);
    for (uint32_t i = 0; i < end - first; i++) {
        ok = ok && take_head(cache, &reads[i], error);
        buffer_free(&reads[i].record);
    }
    free(reads);
    return ok;
}

static void queue_read(struct cache *cache, uint32_t shard, uint32_t part, struct stretch stretch) {
    struct range_read read = {shard,        part, (uint32_t)stretch.offset, (uint32_t)stretch.size,
                              stretch.data, false};
    buffer_append(&cache->reads, &read, sizeof read);
    cache->queued_size += MAX(stretch.size, BLOCK_COMMAND_COST / 4);
}

// Serves the queued reads, and copies the first that was short; its size is 0 if none was.
static bool serve_reads(struct cache *cache, struct range_read *short_read, struct error *error) {
    struct range_read *reads = (struct range_read *)cache->reads.data;
    size_t count = cache->reads.size / sizeof *reads;
    bool ok = store_read_ranges(cache->store, reads, count, error);
    *short_read = (struct range_read){0};
    for (size_t i = 0; ok && i < count; i++) {
        if (reads[i].is_short) {
            *short_read = reads[i];
            break;
        }
    }
    cache->reads.size = cache->queued_size = cache->working_size = 0;
    return ok;
}

static void queue_last_bytes(struct cache *cache, char *byte) {
    if (cache->settings->scheme == SCHEME_SIMPLEHASH) {
        queue_read(cache, 0, PART_BITMAP,
                   (struct stretch){simplehash_size(cache->settings) - 1, 1, byte});
    }
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        const struct head *head = &cache->shards[shard].head;
        uint32_t end_part = cache->shards[shard].stored_next_part;
        for (uint32_t i = 0; i < head->layer_count; i++) {
            const struct layer *layer = &head->layers[i];
            if (end_part == 0 || layer->part < end_part) {
                queue_read(cache, shard, layer->part,
                           (struct stretch){layer_size(layer) - 1, 1, byte});
            }
        }
    }
}

// A part may go between the reads of its head and of itself, but not twice under one stamp.
bool cache_refresh(struct cache *cache, struct error *error) {
    uint64_t doubted_stamp = 0;
    struct conflicts conflicts = {0};
    do {
        char byte;
        struct range_read short_read;
        if (!cache_read_heads(cache, 0, cache->settings->shard_count, error)) {
            return false;
        }
        queue_last_bytes(cache, &byte);
        if (!serve_reads(cache, &short_read, error)) {
            return false;
        }
        if (short_read.size == 0) {
            cache->has_untrusted_heads = false;
            return true;
        }
        if (cache->shards[short_read.shard].stamp == doubted_stamp) {
            return fail_part_damaged(error, cache->settings, short_read.shard, short_read.part);
        }
        doubted_stamp = cache->shards[short_read.shard].stamp;
    } while (retry_after_conflict(cache->store->retry, &conflicts, error));
    return false;
}

void cache_queue_view(struct cache *cache, uint32_t shard, const struct view *view, size_t size) {
    for (struct stretch stretch = {0}; view_next_stretch(view, view->held, &stretch);) {
        queue_read(cache, shard, view->layer.part,
                   (struct stretch){stretch.offset, MIN(stretch.size, size), stretch.data});
    }
}

static void hold_for_one_use(struct cache *cache, struct view *view) {
    bool will_be_read = view->layer.item_count > 0;
    if (will_be_read && cache->working_size < cache->working_limit) {
        if (!cache->working_area) {
            cache->working_area = pages_allocate(WORKING_AREA_SIZE);
        }
        view_borrow(view, cache->working_area + cache->working_size);
    } else {
        view_hold_all(view);
    }
    cache->working_size += view->size;
}

// A copy is kept once single blocks have cost as much as it does, so that neither one lookup nor a
// long slow run pays more than twice what it had to.
void cache_want(struct cache *cache, uint32_t shard, uint32_t layer, const struct digest *digests,
                const uint32_t *indexes, size_t count) {
    struct cached_layer *cached = &cache->shards[shard].layers[layer];
    struct view *view = &cached->view;
    if ((cached->is_kept && !cached->is_stale) || count == 0) {
        return;
    }
    size_t size = layer_size(&view->layer);
    size_t cost = count * BLOCK_COMMAND_COST;
    cached->sparse_cost += cache->keeps_at_once ? size : cost;
    if (cached->is_stale && cached->sparse_cost >= size && view->layer.item_count > 0) {
        cached->is_stale = false;
        cache_queue_view(cache, shard, view, size);
        return;
    }
    cache_release(cache, cached, false);
    cached->is_kept = cached->sparse_cost >= size && cache->kept_size + size <= cache->keep_limit;
    if (cached->is_kept) {
        view_hold_all(view);
        cache->kept_size += size;
    } else if (cost >= size) {
        hold_for_one_use(cache, view);
    } else {
        for (size_t i = 0; i < count; i++) {
            view_want(view, layer_block_of(&view->layer, &digests[indexes ? indexes[i] : i]));
        }
        view_hold_wanted(view);
        cache->working_size +=
            roundup(view_memory(view) + count * MEMORY_PER_BLOCK, (size_t)GROUP_SIZE);
    }
    if (view->layer.item_count > 0) {
        cache_queue_view(cache, shard, view, size);
    }
}

bool cache_load(struct cache *cache, bool *is_short, struct error *error) {
    struct range_read short_read;
    bool ok = serve_reads(cache, &short_read, error);
    *is_short = short_read.size > 0;
    return ok;
}

static bool is_unread(const struct cached_layer *layer) {
    return layer->view.layer.item_count > 0 && (!layer->is_kept || layer->is_stale);
}

uint32_t cache_first_unread_shard(const struct cache *cache) {
    for (uint32_t index = 0; index < cache->settings->shard_count; index++) {
        for (uint32_t i = 0; i < cache->shards[index].layer_count; i++) {
            if (is_unread(&cache->shards[index].layers[i])) {
                return index;
            }
        }
    }
    return cache->settings->shard_count;
}

bool cache_keep_shard(struct cache *cache, uint32_t index, struct error *error) {
    assert(cache->layer_size <= cache->keep_limit);
    struct shard *shard = &cache->shards[index];
    cache->keeps_at_once = true;
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        if (is_unread(&shard->layers[i])) {
            cache_want(cache, index, i, &(struct digest){0}, NULL, 1);
        }
    }
    cache->keeps_at_once = false;
    bool is_short;
    bool ok = cache_load(cache, &is_short, error);
    cache_release_shard(cache, shard, ok && !is_short);
    cache->has_untrusted_heads |= is_short;
    return ok;
}
