#include "engine/update.h"

#include "base/memory.h"
#include "engine/shard_change.h"

#include <stdlib.h>
#include <sys/param.h>

// About what one step may read and write, which is how long its process attends to nothing else.
#define STEP_SIZE (32 * MIB)
#define MEMORY_PER_CHANGE (sizeof(struct entry) + sizeof(struct digest))

struct update update_of_segment(const struct segment *segment, uint64_t fold_id) {
    return (struct update){&segment->entries,
                           segment_epochs(segment),
                           segment_epoch_count(segment),
                           fold_id,
                           .end_shard = segment->settings->shard_count,
                           .has_absorbed = segment->absorbed_count > 0};
}

void update_count(struct update *update, const struct settings *settings) {
    free(update->counts);
    update->counts = allocate(settings->shard_count, sizeof *update->counts);
    for (uint32_t i = 0; settings->scheme == SCHEME_BLOCKED && i < update->entries->count; i++) {
        update->counts[update->entries->items[i].shard]++;
        update->may_add_tables |= update->entries->items[i].is_forgotten;
    }
}

void update_free(struct update *update) {
    free(update->counts);
    *update = (struct update){0};
}

// Whether the shard has layers to drop, or to give a new date after a wrong clock.
static bool head_needs_update(const struct head *head, const struct settings *settings,
                              int64_t now) {
    for (const struct layer *layer = head->layers; layer < head->layers + head->layer_count;
         layer++) {
        if (layer->epoch < first_live_epoch(settings, now) ||
            epoch_is_ahead(settings, layer->epoch, now)) {
            return true;
        }
    }
    return false;
}

static bool may_have_entries(const struct update *update, uint32_t shard) {
    return update->counts[shard] > 0 || update->has_absorbed;
}

static bool is_due(const struct update *update, const struct cache *cache, uint32_t shard,
                   int64_t now) {
    const struct head *head = &cache->shards[shard].head;
    return head->fold_id != update->fold_id &&
           (may_have_entries(update, shard) || update->replaces_format_1 ||
            head_needs_update(head, cache->settings, now));
}

void update_rewind(struct update *update, const struct cache *cache) {
    for (uint32_t shard = update->next_shard; shard-- > 0;) {
        if (may_have_entries(update, shard) &&
            cache->shards[shard].head.fold_id != update->fold_id) {
            update->next_shard = shard;
        }
    }
}

static size_t table_size(const struct head *head) {
    size_t size = 0;
    for (uint32_t i = 0; i < head->layer_count; i++) {
        size += head->layers[i].kind == LAYER_FORGOTTEN ? layer_size(&head->layers[i]) : 0;
    }
    return size;
}

// Chooses the step's shards, and returns where they end.
static uint32_t choose_shards(const struct update *update, const struct cache *cache,
                              struct shard_change *changes, size_t *count, int64_t now) {
    uint32_t shard = update->next_shard;
    uint32_t end = MIN(update->end_shard, shard + SHARDS_PER_STEP);
    for (size_t size = 0, memory = 0; shard < end && size < STEP_SIZE && memory < WORKING_SIZE;
         shard++) {
        if (is_due(update, cache, shard, now)) {
            size_t entry_count = update->counts[shard];
            changes[(*count)++] = (struct shard_change){.shard = shard, .entry_count = entry_count};
            size_t whole = head_size(&cache->shards[shard].head);
            size += update->has_absorbed ? whole : MIN(entry_count * BLOCK_COMMAND_COST, whole);
            // A new table is held whole, and is about as large as those before it.
            memory += entry_count * MEMORY_PER_CHANGE +
                      (update->may_add_tables ? table_size(&cache->shards[shard].head) +
                                                    entry_count * sizeof(struct entry)
                                              : 0);
        }
    }
    return shard;
}

// One pass without a branch: the entries of other shards all land on one spare place.
static struct entry *gather(const struct update *update, uint32_t shard_count,
                            struct shard_change *changes, size_t count) {
    struct {
        uint32_t place;
        uint32_t stride;
    } *targets = allocate(shard_count, sizeof *targets);
    uint32_t end = 1;
    for (size_t i = 0; i < count; i++) {
        targets[changes[i].shard].place = end;
        targets[changes[i].shard].stride = 1;
        end += (uint32_t)changes[i].entry_count;
    }
    struct entry *gathered = reallocate(NULL, end, sizeof *gathered);
    for (size_t i = 0; i < count; i++) {
        changes[i].entries = gathered + targets[changes[i].shard].place;
    }
    const struct entry *entries = update->entries->items;
    for (uint32_t i = 0, total = end > 1 ? update->entries->count : 0; i < total; i++) {
        uint32_t shard = entries[i].shard;
        gathered[targets[shard].place] = entries[i];
        targets[shard].place += targets[shard].stride;
    }
    free(targets);
    return gathered;
}

static bool commit_changes(const struct update *update, struct cache *cache,
                           struct shard_change *changes, size_t count, bool *has_conflict,
                           struct error *error) {
    struct commit commits[SHARDS_PER_STEP] = {0};
    bool ok = cache_load(cache, has_conflict, error);
    bool is_loaded = ok && !*has_conflict;
    for (size_t i = 0; ok && is_loaded && i < count; i++) {
        ok = shard_change_apply(&changes[i], update, cache, &commits[i], error);
    }
    ok = ok && (!is_loaded || store_commit(cache->store, commits, count, error));
    for (size_t i = 0; i < count; i++) {
        *has_conflict |= !commits[i].is_done;
        shard_change_end(&changes[i], cache, &commits[i]);
    }
    return ok && (is_loaded || cache_refresh(cache, error));
}

static bool absorb_changes(struct cache *cache, struct shard_change *changes, size_t count,
                           struct error *error) {
    bool is_short;
    bool ok = cache_load(cache, &is_short, error);
    cache->has_lost_absorbed |= is_short;
    for (size_t i = 0; i < count; i++) {
        shard_change_absorb(&changes[i], cache);
    }
    return ok;
}

bool update_step(struct update *update, struct cache *cache, struct error *error) {
    struct shard_change changes[SHARDS_PER_STEP];
    size_t chosen_count = 0;
    int64_t now = store_now(cache->store);
    uint32_t end = choose_shards(update, cache, changes, &chosen_count, now);
    struct entry *gathered = gather(update, cache->settings->shard_count, changes, chosen_count);
    bool ok = true;
    size_t count = 0;
    for (; ok && count < chosen_count && !cache_is_full(cache); count++) {
        ok = shard_change_plan(&changes[count], update, cache, now, error);
    }
    bool has_conflict = false;
    if (ok) {
        ok = update->only_absorbs
                 ? absorb_changes(cache, changes, count, error)
                 : commit_changes(update, cache, changes, count, &has_conflict, error);
    } else {
        cache->reads.size = 0;
        for (size_t i = 0; i < count; i++) {
            shard_change_end(&changes[i], cache, &(struct commit){0});
        }
    }
    free(gathered);
    if (ok && has_conflict) {
        return retry_after_conflict(cache->store->retry, &update->conflicts, error);
    }
    if (ok) {
        update->next_shard = count < chosen_count ? changes[count].shard : end;
        update->conflicts = (struct conflicts){0};
    }
    return ok;
}

bool update_run(struct update *update, struct cache *cache, struct error *error) {
    update_count(update, cache->settings);
    bool ok = true;
    while (ok && update->next_shard < update->end_shard) {
        ok =
            observer_check(cache->store->retry->observer, error) &&
            cache_read_heads(cache, update->next_shard,
                             MIN(update->end_shard, update->next_shard + SHARDS_PER_STEP), error) &&
            update_step(update, cache, error);
    }
    update_free(update);
    return ok;
}
