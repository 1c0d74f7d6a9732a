#include "engine/revision.h"

#include "bloom/forgotten.h"
#include "bloom/probe.h"
#include "bloom/sizing.h"

#include <assert.h>
#include <sys/param.h>

struct placement {
    uint32_t layer;
    size_t first; // among the digests
    size_t count;
};

static struct digest *digests_of(const struct revision *revision) {
    return (struct digest *)revision->digests.data;
}

static size_t digest_count(const struct revision *revision) {
    return revision->digests.size / sizeof(struct digest);
}

static void add_deletion(struct revision *revision, uint32_t part) {
    buffer_append(&revision->writes, &(struct write){.part = part}, sizeof(struct write));
}

// What a wrong clock has dated ahead starts its window now.
static int64_t corrected_epoch(const struct settings *settings, int64_t epoch, int64_t now) {
    return epoch_is_ahead(settings, epoch, now) ? epoch_at(settings, now) : epoch;
}

static void drop_expired(struct revision *revision, struct head *head,
                         const struct settings *settings, int64_t now) {
    for (uint32_t i = head->layer_count; i-- > 0;) {
        head->layers[i].epoch = corrected_epoch(settings, head->layers[i].epoch, now);
        if (head->layers[i].epoch < first_live_epoch(settings, now)) {
            add_deletion(revision, head->layers[i].part);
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
static bool place_epoch(struct revision *revision, const struct update *update, struct cache *cache,
                        int64_t epoch, int64_t now, struct error *error) {
    struct head *head = &cache->shards[revision->shard].head;
    size_t first = digest_count(revision);
    struct digest *digests = (struct digest *)buffer_reserve(
        &revision->digests, revision->entry_count * sizeof *digests);
    bool is_only = update->epoch_count == 1;
    size_t count = 0;
    for (const struct entry *entry = revision->entries;
         entry < revision->entries + revision->entry_count; entry++) {
        digests[count] = entry_digest(entry);
        count +=
            entry->state == ENTRY_SETTLED &&
            (is_only || corrected_epoch(cache->settings, update->epochs[entry->tag], now) == epoch);
    }
    revision->digests.size += count * sizeof *digests;
    const struct layer *layer = head_newest_layer(head, LAYER_BLOOM, epoch);
    for (size_t placed; count > 0; count -= placed, first += placed, layer = NULL) {
        if ((!layer || layer->item_count == layer->capacity) &&
            !(layer = add_layer(cache, head, sizing_next_layer(cache->settings, head, epoch, count),
                                error))) {
            return false;
        }
        placed = MIN(count, layer->capacity - layer->item_count);
        struct placement placement = {(uint32_t)(layer - head->layers), first, placed};
        buffer_append(&revision->placements, &placement, sizeof placement);
    }
    return true;
}

static bool place_settled(struct revision *revision, const struct update *update,
                          struct cache *cache, int64_t now, struct error *error) {
    const struct settings *settings = cache->settings;
    for (int64_t epoch = first_live_epoch(settings, now); !epoch_is_ahead(settings, epoch, now);
         epoch++) {
        bool is_used = false;
        for (size_t i = 0; i < update->epoch_count; i++) {
            is_used |= corrected_epoch(settings, update->epochs[i], now) == epoch;
        }
        if (is_used && !place_epoch(revision, update, cache, epoch, now, error)) {
            return false;
        }
    }
    return true;
}

static void want_tables(struct revision *revision, struct cache *cache, int64_t now) {
    const struct head *head = &cache->shards[revision->shard].head;
    size_t first = digest_count(revision);
    for (const struct entry *entry = revision->entries;
         entry < revision->entries + revision->entry_count; entry++) {
        if (entry_revives(entry) || entry_forgets(entry)) {
            struct digest digest = entry_digest(entry);
            buffer_append(&revision->digests, &digest, sizeof digest);
        }
    }
    // A table must last as long as the bits that it outweighs.
    revision->table_epoch = epoch_at(cache->settings, now);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        revision->table_epoch = MAX(revision->table_epoch, head->layers[i].epoch);
        if (head->layers[i].kind == LAYER_FORGOTTEN && digest_count(revision) > first) {
            cache_want(cache, revision->shard, i, digests_of(revision) + first, NULL,
                       digest_count(revision) - first);
        }
    }
}

bool revision_plan(struct revision *revision, const struct update *update, struct cache *cache,
                   int64_t now, struct error *error) {
    struct shard *shard = &cache->shards[revision->shard];
    revision->first_new_part = shard->head.next_part;
    shard->head.fold_id = update->fold_id;
    if (update->replaces_format_1) {
        add_deletion(revision, PART_FORMAT_1_LOG);
        add_deletion(revision, PART_FORMAT_1_FORGOTTEN);
    }
    drop_expired(revision, &shard->head, cache->settings, now);
    bool ok = place_settled(revision, update, cache, now, error);
    cache_follow(cache, shard);
    const struct placement *placements = (struct placement *)revision->placements.data;
    for (size_t i = 0; ok && i < revision->placements.size / sizeof *placements; i++) {
        cache_want(cache, revision->shard, placements[i].layer,
                   digests_of(revision) + placements[i].first, NULL, placements[i].count);
    }
    if (ok) {
        want_tables(revision, cache, now);
    }
    return ok;
}

// After a commit that was cut off, a table may lack what is counted, but never the other way round.
static void revive(struct shard *shard, uint64_t fingerprint) {
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        struct layer *layer = &shard->head.layers[i];
        if (layer->kind == LAYER_FORGOTTEN && layer->item_count > 0) {
            layer->item_count -= forgotten_remove(&shard->layers[i].view, fingerprint);
        }
    }
}

static bool forget(const struct revision *revision, struct cache *cache, const struct entry *entry,
                   struct error *error) {
    struct shard *shard = &cache->shards[revision->shard];
    for (uint32_t i = 0;; i++) {
        if (i == shard->layer_count) {
            size_t remaining = 0;
            for (const struct entry *later = entry;
                 later < revision->entries + revision->entry_count; later++) {
                remaining += entry_forgets(later);
            }
            if (!add_layer(cache, &shard->head,
                           sizing_next_table(&shard->head, revision->table_epoch, remaining),
                           error)) {
                return false;
            }
            cache_follow(cache, shard);
            view_hold_all(&shard->layers[i].view);
        }
        struct layer *layer = &shard->head.layers[i];
        if (layer->kind == LAYER_FORGOTTEN && layer->epoch == revision->table_epoch &&
            layer->item_count < layer->capacity &&
            forgotten_add(&shard->layers[i].view, entry->fingerprint)) {
            layer->item_count++;
            return true;
        }
    }
}

static bool change_tables(struct revision *revision, struct cache *cache, struct error *error) {
    struct shard *shard = &cache->shards[revision->shard];
    for (const struct entry *entry = revision->entries;
         entry < revision->entries + revision->entry_count; entry++) {
        if (entry_revives(entry)) {
            revive(shard, entry->fingerprint);
        }
        if (entry_forgets(entry) && !forget(revision, cache, entry, error)) {
            return false;
        }
    }
    for (uint32_t i = shard->head.layer_count; i-- > 0;) {
        if (shard->head.layers[i].kind == LAYER_FORGOTTEN &&
            shard->head.layers[i].item_count == 0) {
            add_deletion(revision, shard->head.layers[i].part);
            head_remove_layer(&shard->head, i);
        }
    }
    cache_follow(cache, shard);
    return true;
}

static void add_patch(struct revision *revision, struct write *write, struct stretch stretch) {
    struct patch patch = {stretch.offset, {stretch.data, stretch.size}};
    buffer_append(&revision->patches, &patch, sizeof patch);
    write->patch_count++;
}

static void add_write(struct revision *revision, struct layer *layer, struct view *view) {
    size_t dirty_count = view->data ? view_dirty_count(view) : 0;
    if (dirty_count == 0) {
        assert(layer->part < revision->first_new_part);
        return;
    }
    struct write write = {layer->part, layer_size(layer),
                          .is_new = layer->part >= revision->first_new_part};
    if (view_is_whole(view) && dirty_count * BLOCK_COMMAND_COST >= view->size) {
        add_patch(revision, &write, (struct stretch){0, view->size, view->data});
    } else {
        for (struct stretch stretch = {0}; view_next_dirty(view, &stretch);) {
            add_patch(revision, &write, stretch);
        }
    }
    buffer_append(&revision->writes, &write, sizeof write);
    view_mark_clean(view);
    layer->revision = random_id();
    view->layer = *layer;
}

bool revision_apply(struct revision *revision, const struct update *update, struct cache *cache,
                    struct commit *commit, struct error *error) {
    struct shard *shard = &cache->shards[revision->shard];
    const struct placement *placements = (struct placement *)revision->placements.data;
    for (const struct placement *at = placements;
         at < placements + revision->placements.size / sizeof *at; at++) {
        probe_insert(&shard->layers[at->layer].view, digests_of(revision) + at->first, at->count);
        shard->head.layers[at->layer].item_count += at->count;
    }
    if (!change_tables(revision, cache, error)) {
        return false;
    }
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        add_write(revision, &shard->head.layers[i], &shard->layers[i].view);
    }
    struct write *writes = (struct write *)revision->writes.data;
    size_t write_count = revision->writes.size / sizeof *writes;
    for (size_t i = 0, first = 0; i < write_count; first += writes[i++].patch_count) {
        writes[i].patches =
            writes[i].patch_count ? (struct patch *)revision->patches.data + first : NULL;
    }
    head_encode(&shard->head, cache->settings, revision->shard, &revision->head);
    *commit = (struct commit){revision->shard,
                              shard->stamp,
                              .head = buffer_span(&revision->head),
                              .writes = writes,
                              .write_count = write_count,
                              .is_essential = update->saves_room &&
                                              shard->head.next_part == revision->first_new_part};
    return true;
}

void revision_end(struct revision *revision, struct cache *cache, const struct commit *commit) {
    struct shard *shard = &cache->shards[revision->shard];
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        cache_release(cache, &shard->layers[i], commit->is_done);
    }
    shard->stamp = commit->is_done ? commit->stamp : 0;
    cache->has_untrusted_heads |= !commit->is_done;
    buffer_free(&shard->record);
    shard->record = revision->head;
    buffer_free(&revision->digests);
    buffer_free(&revision->placements);
    buffer_free(&revision->writes);
    buffer_free(&revision->patches);
}
