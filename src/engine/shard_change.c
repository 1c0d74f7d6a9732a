#include "engine/shard_change.h"

#include "bloom/probe.h"
#include "bloom/sizing.h"

#include <assert.h>
#include <sys/param.h>

struct placement {
    uint32_t layer;
    size_t first; // among the digests
    size_t count;
};

static struct digest *digests_of(const struct shard_change *change) {
    return (struct digest *)change->digests.data;
}

static size_t digest_count(const struct shard_change *change) {
    return change->digests.size / sizeof(struct digest);
}

static void add_deletion(struct shard_change *change, uint32_t part) {
    buffer_append(&change->writes, &(struct write){.part = part}, sizeof(struct write));
}

// What a wrong clock has dated ahead starts its window now.
static int64_t corrected_epoch(const struct settings *settings, int64_t epoch, int64_t now) {
    return epoch_is_ahead(settings, epoch, now) ? epoch_at(settings, now) : epoch;
}

static void drop_expired(struct shard_change *change, struct head *head,
                         const struct settings *settings, int64_t now) {
    for (uint32_t i = head->layer_count; i-- > 0;) {
        head->layers[i].epoch = corrected_epoch(settings, head->layers[i].epoch, now);
        if (head->layers[i].epoch < first_live_epoch(settings, now)) {
            add_deletion(change, head->layers[i].part);
            head_remove_layer(head, i);
        }
    }
}

static struct layer *add_layer(const struct cache *cache, struct head *head, struct layer layer,
                               struct error *error) {
    if (head->layer_count < MAX_LAYERS) {
        return head_add_layer(head, layer);
    }
    fail(error,
         "%s can grow no further: a shard has all its %d layers. It still knows every URL; go on "
         "with a new filter of a larger --capacity",
         cache->store->description, MAX_LAYERS);
    return NULL;
}

// Fills the epoch's newest layer to its capacity, and then new ones.
static bool place_epoch(struct shard_change *change, const struct update *update,
                        struct cache *cache, int64_t epoch, int64_t now, struct error *error) {
    struct head *head = &cache->shards[change->shard].head;
    size_t first = digest_count(change);
    struct digest *digests =
        (struct digest *)buffer_reserve(&change->digests, change->entry_count * sizeof *digests);
    bool is_only = update->epoch_count == 1;
    size_t count = 0;
    for (const struct entry *entry = change->entries; entry < change->entries + change->entry_count;
         entry++) {
        digests[count] = entry_digest(entry);
        count +=
            entry->state == ENTRY_SETTLED &&
            (is_only || corrected_epoch(cache->settings, update->epochs[entry->tag], now) == epoch);
    }
    change->digests.size += count * sizeof *digests;
    const struct layer *layer = head_newest_layer(head, LAYER_BLOOM, epoch);
    for (size_t placed; count > 0; count -= placed, first += placed, layer = NULL) {
        if ((!layer || layer->item_count == layer->capacity) &&
            !(layer = add_layer(cache, head, sizing_next_layer(cache->settings, head, epoch, count),
                                error))) {
            return false;
        }
        placed = MIN(count, layer->capacity - layer->item_count);
        struct placement placement = {(uint32_t)(layer - head->layers), first, placed};
        buffer_append(&change->placements, &placement, sizeof placement);
    }
    return true;
}

static bool place_settled(struct shard_change *change, const struct update *update,
                          struct cache *cache, int64_t now, struct error *error) {
    const struct settings *settings = cache->settings;
    for (int64_t epoch = first_live_epoch(settings, now); !epoch_is_ahead(settings, epoch, now);
         epoch++) {
        bool is_used = false;
        for (size_t i = 0; i < update->epoch_count; i++) {
            is_used |= corrected_epoch(settings, update->epochs[i], now) == epoch;
        }
        if (is_used && !place_epoch(change, update, cache, epoch, now, error)) {
            return false;
        }
    }
    return true;
}

static void want_tables(struct shard_change *change, struct cache *cache, int64_t now) {
    const struct head *head = &cache->shards[change->shard].head;
    size_t first = digest_count(change);
    for (const struct entry *entry = change->entries; entry < change->entries + change->entry_count;
         entry++) {
        if (entry_revives(entry) || entry_forgets(entry)) {
            struct digest digest = entry_digest(entry);
            buffer_append(&change->digests, &digest, sizeof digest);
        }
    }
    // A table must last as long as the bits that it outweighs.
    change->table_epoch = epoch_at(cache->settings, now);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        change->table_epoch = MAX(change->table_epoch, head->layers[i].epoch);
        if (head->layers[i].kind == LAYER_FORGOTTEN && digest_count(change) > first) {
            cache_want(cache, change->shard, i, digests_of(change) + first, NULL,
                       digest_count(change) - first);
        }
    }
}

bool shard_change_plan(struct shard_change *change, const struct update *update,
                       struct cache *cache, int64_t now, struct error *error) {
    struct shard *shard = &cache->shards[change->shard];
    change->first_new_part =
        shard->stored_next_part ? shard->stored_next_part : shard->head.next_part;
    shard->head.fold_id = update->fold_id;
    if (update->replaces_format_1) {
        add_deletion(change, PART_FORMAT_1_LOG);
        add_deletion(change, PART_FORMAT_1_FORGOTTEN);
    }
    drop_expired(change, &shard->head, cache->settings, now);
    bool ok = place_settled(change, update, cache, now, error);
    cache_follow(cache, shard);
    const struct placement *placements = (struct placement *)change->placements.data;
    for (size_t i = 0; ok && i < change->placements.size / sizeof *placements; i++) {
        if (update->only_absorbs) {
            cache_prefer_whole(&shard->layers[placements[i].layer]);
        }
        cache_want(cache, change->shard, placements[i].layer,
                   digests_of(change) + placements[i].first, NULL, placements[i].count);
    }
    if (ok) {
        want_tables(change, cache, now);
    }
    return ok;
}

// A commit that was cut off may have left some of its changes. A table's count may then be too
// high, but must never be too low: so it stays for a URL that is about to be added again.
static void revive(struct shard *shard, const struct entry *entry) {
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        struct layer *layer = &shard->head.layers[i];
        if (layer->kind == LAYER_FORGOTTEN && layer->item_count > 0 &&
            forgotten_remove(&shard->layers[i].view, entry->fingerprint)) {
            layer->item_count -= !entry_forgets(entry);
        }
    }
}

// Without a window, a URL that is revived and forgotten again can be left where it is.
static bool stays_forgotten(const struct shard *shard, const struct entry *entry) {
    for (uint32_t i = 0; entry_forgets(entry) && i < shard->layer_count; i++) {
        if (shard->head.layers[i].kind == LAYER_FORGOTTEN &&
            forgotten_has(&shard->layers[i].view, entry->fingerprint)) {
            return true;
        }
    }
    return false;
}

static bool forget(const struct shard_change *change, struct cache *cache,
                   const struct entry *entry, struct error *error) {
    struct shard *shard = &cache->shards[change->shard];
    for (uint32_t i = 0;; i++) {
        if (i == shard->layer_count) {
            size_t remaining = 0;
            for (const struct entry *later = entry; later < change->entries + change->entry_count;
                 later++) {
                remaining += entry_forgets(later);
            }
            if (!add_layer(cache, &shard->head,
                           sizing_next_table(&shard->head, change->table_epoch, remaining),
                           error)) {
                return false;
            }
            cache_follow(cache, shard);
            view_hold_all(&shard->layers[i].view);
        }
        struct layer *layer = &shard->head.layers[i];
        if (layer->kind == LAYER_FORGOTTEN && layer->epoch == change->table_epoch &&
            layer->item_count < layer->capacity &&
            forgotten_add(&shard->layers[i].view, entry->fingerprint)) {
            layer->item_count++;
            return true;
        }
    }
}

static bool change_tables(struct shard_change *change, struct cache *cache, struct error *error) {
    struct shard *shard = &cache->shards[change->shard];
    for (const struct entry *entry = change->entries; entry < change->entries + change->entry_count;
         entry++) {
        if (entry_revives(entry) && !cache->settings->window && stays_forgotten(shard, entry)) {
            continue;
        }
        if (entry_revives(entry)) {
            revive(shard, entry);
        }
        if (entry_forgets(entry) && !forget(change, cache, entry, error)) {
            return false;
        }
    }
    for (uint32_t i = shard->head.layer_count; i-- > 0;) {
        if (shard->head.layers[i].kind == LAYER_FORGOTTEN &&
            shard->head.layers[i].item_count == 0) {
            add_deletion(change, shard->head.layers[i].part);
            head_remove_layer(&shard->head, i);
        }
    }
    cache_follow(cache, shard);
    return true;
}

static void add_patch(struct shard_change *change, struct write *write, struct stretch stretch) {
    struct patch patch = {stretch.offset, {stretch.data, stretch.size}};
    buffer_append(&change->patches, &patch, sizeof patch);
    write->patch_count++;
}

static void add_write(struct shard_change *change, struct layer *layer, struct view *view) {
    size_t dirty_count = view->data ? view_dirty_count(view) : 0;
    if (dirty_count == 0) {
        assert(layer->part < change->first_new_part);
        return;
    }
    struct write write = {layer->part, layer_size(layer),
                          .is_new = layer->part >= change->first_new_part};
    if (view_is_whole(view) && dirty_count * BLOCK_COMMAND_COST >= view->size) {
        add_patch(change, &write, (struct stretch){0, view->size, view->data});
    } else {
        for (struct stretch stretch = {0}; view_next_dirty(view, &stretch);) {
            add_patch(change, &write, stretch);
        }
    }
    buffer_append(&change->writes, &write, sizeof write);
    view_mark_clean(view);
    layer->revision = random_id();
    view->layer = *layer;
}

static void set_bits(const struct shard_change *change, struct shard *shard, bool absorbs) {
    const struct placement *placements = (struct placement *)change->placements.data;
    for (size_t i = 0; i < change->placements.size / sizeof *placements; i++) {
        struct cached_layer *cached = &shard->layers[placements[i].layer];
        probe_insert(&cached->view, digests_of(change) + placements[i].first, placements[i].count);
        cached->view.layer.item_count = shard->head.layers[placements[i].layer].item_count +=
            placements[i].count;
        cached->has_absorbed |= absorbs;
    }
}

static void free_change(struct shard_change *change) {
    buffer_free(&change->digests);
    buffer_free(&change->placements);
    buffer_free(&change->writes);
    buffer_free(&change->patches);
}

void shard_change_absorb(struct shard_change *change, struct cache *cache) {
    struct shard *shard = &cache->shards[change->shard];
    set_bits(change, shard, true);
    cache->absorbing_count += shard->stored_next_part == 0;
    shard->stored_next_part = change->first_new_part;
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        cache_release(cache, &shard->layers[i], true);
    }
    free_change(change);
}

bool shard_change_apply(struct shard_change *change, const struct update *update,
                        struct cache *cache, struct commit *commit, struct error *error) {
    struct shard *shard = &cache->shards[change->shard];
    set_bits(change, shard, false);
    if (!change_tables(change, cache, error)) {
        return false;
    }
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        add_write(change, &shard->head.layers[i], &shard->layers[i].view);
    }
    struct write *writes = (struct write *)change->writes.data;
    size_t write_count = change->writes.size / sizeof *writes;
    for (size_t i = 0, first = 0; i < write_count; first += writes[i++].patch_count) {
        writes[i].patches =
            writes[i].patch_count ? (struct patch *)change->patches.data + first : NULL;
    }
    head_encode(&shard->head, cache->settings, change->shard, &change->head);
    *commit = (struct commit){change->shard,
                              shard->stamp,
                              .head = buffer_span(&change->head),
                              .writes = writes,
                              .write_count = write_count,
                              .is_essential = update->saves_room &&
                                              shard->head.next_part == change->first_new_part};
    return true;
}

void shard_change_end(struct shard_change *change, struct cache *cache,
                      const struct commit *commit) {
    struct shard *shard = &cache->shards[change->shard];
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        shard->layers[i].has_absorbed &= !commit->is_done;
        cache_release(cache, &shard->layers[i], commit->is_done);
    }
    if (commit->is_done && shard->stored_next_part) {
        shard->stored_next_part = 0;
        cache->absorbing_count--;
    }
    shard->stamp = commit->is_done ? commit->stamp : 0;
    cache->has_untrusted_heads |= !commit->is_done;
    buffer_free(&shard->record);
    shard->record = change->head;
    free_change(change);
}
