#include "engine/cache.h"

#include "base/memory.h"
#include "bloom/probe.h"

#include <stdlib.h>

struct cached_layer *cache_layer(const struct cache *cache, uint32_t part) {
    for (uint32_t i = 0; i < cache->layer_count; i++) {
        if (cache->layers[i].view.layer.part == part) {
            return &cache->layers[i];
        }
    }
    return NULL;
}

static void follow_log(struct cache *cache, const struct head *head) {
    struct cached_layer *absorbing =
        cache->mirror.absorbed_count ? cache_layer(cache, cache->absorbing_part) : NULL;
    const struct layer *open = head_open_layer(head);
    bool has_lost_bits = cache->mirror.absorbed_count &&
                         !(absorbing && open && open->revision == absorbing->view.layer.revision);
    if (has_lost_bits || !mirror_can_follow(&cache->mirror, head)) {
        mirror_reset(&cache->mirror, head->log.generation);
        if (absorbing) {
            absorbing->is_loaded = false;
        }
    }
}

// A stale view keeps its memory, since it is likely to be read again.
static struct cached_layer follow_layer(struct cached_layer *old, const struct layer *layer) {
    struct cached_layer cached = {0};
    if (old && old->view.layer.block_count == layer->block_count &&
        old->view.layer.group_count == layer->group_count) {
        cached = *old;
        *old = (struct cached_layer){0};
    }
    if (cached.view.layer.revision != layer->revision) {
        cached.is_loaded = false;
        cached.rent = 0;
    }
    cached.view.layer = *layer;
    return cached;
}

static void free_layers(struct cache *cache) {
    for (uint32_t i = 0; i < cache->layer_count; i++) {
        view_release(&cache->layers[i].view);
    }
    free(cache->layers);
}

void cache_follow(struct cache *cache, const struct head *head) {
    follow_log(cache, head);

    struct cached_layer *layers = allocate(head->layer_count, sizeof *layers);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        layers[i] = follow_layer(cache_layer(cache, head->layers[i].part), &head->layers[i]);
    }
    free_layers(cache);
    cache->layers = layers;
    cache->layer_count = head->layer_count;

    if (cache->forgotten_checksum != head->forgotten_checksum || head->forgotten_count == 0) {
        buffer_free(&cache->forgotten);
        cache->forgotten_checksum = 0;
    }
}

void cache_absorb(struct cache *cache, const struct head *head) {
    cache->absorbing_part = head_open_layer(head)->part;
    struct view *view = &cache_layer(cache, cache->absorbing_part)->view;
    for (struct log_run run = {0}; mirror_next_run(&cache->mirror, head, &run);) {
        if (!run.claim) {
            probe_insert(view, run.entries, run.count);
        }
    }
    mirror_drop_settled(&cache->mirror, head);
}

size_t cache_trim(struct cache *cache) {
    size_t memory = cache->mirror.entries.capacity + cache->forgotten.capacity;
    for (uint32_t i = 0; i < cache->layer_count; i++) {
        struct cached_layer *cached = &cache->layers[i];
        if (!cached->is_kept) {
            view_release(&cached->view);
            cached->is_loaded = false;
        }
        memory += view_memory(&cached->view);
    }
    return memory;
}

void cache_clear(struct cache *cache) {
    free_layers(cache);
    mirror_reset(&cache->mirror, 0);
    buffer_free(&cache->forgotten);
    *cache = (struct cache){0};
}
