// An update goes through the shards in steps, of as many as memory allows. A step
//
//   1. gathers its shards' entries;
//   2. plans each shard's change: drops and adds layers, and asks the cache for blocks;
//   3. changes the blocks once they are loaded, and commits them with the new heads.
//
// Heads and blocks are changed in the cache itself, which forgets a shard whose commit is not done.
#include "engine/update.h"

#include "base/threads.h"
#include "bloom/probe.h"
#include "bloom/sizing.h"
#include "engine/scheme.h"

// One shard's part in a step. Set the first group of fields, and leave the rest zero.
struct shard_change {
    uint32_t shard;
    const struct entry *entries; // in the journal's order
    size_t entry_count;
    const uint8_t *presences; // of the entries' bits in the layers; NULL if none is revived

    uint32_t first_new_part;
    int64_t table_epoch;      // of the tables that take forgotten URLs
    struct buffer digests;    // of the settled entries, by layer; then for the tables
    struct buffer placements; // which of them go into which layer
    struct buffer writes;
    struct buffer patches;
    struct buffer head;
};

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
    for (size_t i = 0; i < change->entry_count; i++) {
        const struct entry *entry = &change->entries[i];
        digests[count] = entry_digest(entry);
        count +=
            entry->state == ENTRY_SETTLED &&
            (!change->presences || change->presences[i] != URL_KNOWN) &&
            (is_only || corrected_epoch(cache->settings, update->epochs[entry->tag], now) == epoch);
    }
    change->digests.size += count * sizeof *digests;
    const struct layer *layer = head_newest_layer(head, LAYER_BLOOM, epoch);
    for (size_t placed; count > 0; count -= placed, first += placed, layer = NULL) {
        if (!layer || layer->item_count == layer->capacity) {
            struct layer next =
                sizing_next_layer(cache->settings, head, change->shard, epoch, count);
            layer = add_layer(cache, head, next, error);
        }
        if (!layer) {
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
    size_t revived_count = 0;
    for (const struct entry *entry = change->entries; entry < change->entries + change->entry_count;
         entry++) {
        revived_count += entry_revives(entry);
        if (entry_revives(entry) || entry_forgets(entry)) {
            struct digest digest = entry_digest(entry);
            buffer_append(&change->digests, &digest, sizeof digest);
        }
    }
    // A table must last as long as the bits that it outweighs.
    change->table_epoch = epoch_at(cache->settings, now);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        const struct layer *layer = &head->layers[i];
        change->table_epoch = MAX(change->table_epoch, layer->epoch);
        if (layer->kind == LAYER_FORGOTTEN) {
            bool may_empty = revived_count >= layer->item_count; // so it must be counted
            cache_want(cache, change->shard, i, digests_of(change) + first, NULL,
                       may_empty ? layer->block_count : digest_count(change) - first);
        }
    }
}

static bool plan_change(struct shard_change *change, const struct update *update,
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
        cache_want(cache, change->shard, placements[i].layer,
                   digests_of(change) + placements[i].first, NULL, placements[i].count);
    }
    if (ok && update->changes_tables) {
        want_tables(change, cache, now);
    }
    return ok;
}

// A commit that was cut off may have left some of its changes, and its repeat may put a URL into
// another table. So a table's count can be wrong either way, and only a new count makes it zero.
static void revive(struct shard *shard, const struct entry *entry) {
    for (uint32_t i = 0; i < shard->layer_count; i++) {
        struct layer *layer = &shard->head.layers[i];
        if (layer->kind == LAYER_FORGOTTEN && layer->item_count > 0 &&
            forgotten_remove(&shard->layers[i].view, entry->fingerprint)) {
            layer->item_count -= layer->item_count > 1 && !entry_forgets(entry);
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
        struct layer *layer = &shard->head.layers[i];
        const struct cached_layer *cached = &shard->layers[i];
        if (layer->kind == LAYER_FORGOTTEN && view_is_whole(&cached->view) && !cached->is_stale) {
            layer->item_count = MIN(forgotten_count(&cached->view), layer->capacity);
        }
        if (layer->kind == LAYER_FORGOTTEN && layer->item_count == 0) {
            add_deletion(change, layer->part);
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
        for (struct stretch stretch = {0}; view_next_stretch(view, view->dirty, &stretch);) {
            add_patch(change, &write, stretch);
        }
    }
    buffer_append(&change->writes, &write, sizeof write);
    view_mark_clean(view);
    layer->revision = random_id();
    view->layer = *layer;
}

static void free_change(struct shard_change *change) {
    buffer_free(&change->digests);
    buffer_free(&change->placements);
    buffer_free(&change->writes);
    buffer_free(&change->patches);
}

// Changes the tables, and describes the commit.
static bool apply_change(struct shard_change *change, const struct update *update,
                         struct cache *cache, struct commit *commit, struct error *error) {
    struct shard *shard = &cache->shards[change->shard];
    if (update->changes_tables && !change_tables(change, cache, error)) {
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

static void end_change(struct shard_change *change, struct cache *cache,
                       const struct commit *commit) {
    struct shard *shard = &cache->shards[change->shard];
    if (commit->is_done && shard->stored_next_part) {
        for (uint32_t i = 0; i < shard->layer_count; i++) {
            shard->layers[i].has_absorbed = false;
        }
        shard->stored_next_part = 0;
        cache->absorbing_count--;
    }
    cache_release_shard(cache, shard, commit->is_done);
    shard->stamp = commit->is_done ? commit->stamp : 0;
    cache->has_untrusted_heads |= !commit->is_done;
    buffer_free(&shard->record);
    shard->record = change->head;
    free_change(change);
}

#define PROBES_PER_INSERT 3 // a block's groups, at the usual error rate

// About what one step may read and write, which is how long its process attends to nothing else.
#define STEP_SIZE (32 * MIB)

struct update update_of_segment(const struct segment *segment, uint64_t fold_id) {
    return (struct update){&segment->entries,
                           segment_epochs(segment),
                           segment_epoch_count(segment),
                           fold_id,
                           .end_shard = segment->settings->shard_count,
                           .lacks_entries = segment->dropped_count > 0};
}

void update_count(struct update *update, const struct settings *settings) {
    free(update->counts);
    update->counts = allocate(settings->shard_count, sizeof *update->counts);
    for (uint32_t i = 0; settings->scheme == SCHEME_BLOCKED && i < update->entries->count; i++) {
        update->counts[update->entries->items[i].shard]++;
        update->changes_tables |=
            update->entries->items[i].is_forgotten | update->entries->items[i].was_forgotten;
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
    return update->counts[shard] > 0 || update->lacks_entries;
}

// Layers can expire while a fold is stuck on a full store, in shards that it has passed already.
static bool is_due(const struct update *update, const struct cache *cache, uint32_t shard,
                   int64_t now) {
    const struct head *head = &cache->shards[shard].head;
    return head_needs_update(head, cache->settings, now) ||
           (head->fold_id != update->fold_id &&
            (may_have_entries(update, shard) || update->replaces_format_1));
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

struct step {
    struct cache *cache;
    bool absorbs;
    struct shard_change changes[SHARDS_PER_STEP];
    size_t count;
    uint32_t end_shard;
    struct entry *entries; // of all the changes
    uint32_t entry_count;
    uint8_t *presences; // for each of those, or NULL
};

static void choose_shards(const struct update *update, const struct cache *cache, size_t most_size,
                          struct step *step, int64_t now) {
    uint32_t shard = update->next_shard;
    uint32_t end = MIN(update->end_shard, shard + SHARDS_PER_STEP);
    for (size_t size = 0, memory = 0;
         shard < end && size < most_size && memory < cache->working_limit; shard++) {
        if (is_due(update, cache, shard, now)) {
            const struct head *head = &cache->shards[shard].head;
            size_t count = head->fold_id == update->fold_id ? 0 : update->counts[shard];
            step->changes[step->count++] = (struct shard_change){shard, .entry_count = count};
            size += update->lacks_entries ? head_size(head)
                                          : MIN(count * BLOCK_COMMAND_COST, head_size(head));
            memory += count * MEMORY_PER_CHANGE;
            if (update->changes_tables) {
                // A new table is held whole, and is about as large as those before it.
                memory += table_size(head) + count * MEMORY_PER_CHANGE;
            }
        }
    }
    step->end_shard = shard;
}

static void gather(const struct update *update, struct step *step) {
    for (size_t i = 0; i < step->count; i++) {
        step->entry_count += (uint32_t)step->changes[i].entry_count;
    }
    struct entry *rest = step->entries = reallocate(NULL, step->entry_count, sizeof *rest);
    struct entry *places[SHARDS_PER_STEP] = {0}; // for each shard's next entry, if it takes any
    for (struct shard_change *change = step->changes; change < step->changes + step->count;
         change++) {
        change->entries = rest;
        places[change->shard - update->next_shard] = change->entry_count > 0 ? rest : NULL;
        rest += change->entry_count;
    }
    const struct entry *entry = update->entries->items;
    const struct entry *end = entry + (step->entry_count > 0 ? update->entries->count : 0);
    for (uint32_t first = update->next_shard, count = step->end_shard - first; entry < end;
         entry++) {
        uint32_t index = entry->shard - first;
        if (index < count && places[index]) {
            *places[index]++ = *entry;
        }
    }
}

// A URL that comes back after a forget mostly has its bits still. To set them again would fill the
// newest layer with the same URLs over and over. One that is forgotten again needs none.
static bool find_revived_bits(struct step *step, struct cache *cache, bool *is_stale,
                              struct error *error) {
    struct work work = {.digests = allocate(step->entry_count, sizeof *work.digests)};
    struct query query = {TASK_INSERT, &work, allocate(step->entry_count, sizeof *query.lines),
                          .now = store_now(cache->store), .ignores_forgetting = true};
    query.presences = step->presences = allocate(step->entry_count, 1);
    for (uint32_t i = 0; i < step->entry_count; i++) {
        const struct entry *entry = &step->entries[i];
        if (entry_revives(entry) && entry->is_forgotten) {
            query.presences[i] = URL_KNOWN;
        } else if (entry_revives(entry)) {
            work.digests[i] = entry_digest(entry);
            query.lines[query.count++] = i;
        }
    }
    for (size_t i = 0; i < step->count; i++) {
        step->changes[i].presences = step->presences + (step->changes[i].entries - step->entries);
    }
    bool ok = query.count == 0 || blocked_scheme.look_up(cache, &query, is_stale, error);
    free(work.digests);
    free(query.lines);
    return ok;
}

static void set_shard_bits(void *context, size_t index) {
    const struct step *step = context;
    const struct shard_change *change = &step->changes[index];
    struct shard *shard = &step->cache->shards[change->shard];
    const struct placement *placements = (struct placement *)change->placements.data;
    for (size_t i = 0; i < change->placements.size / sizeof *placements; i++) {
        struct layer *layer = &shard->head.layers[placements[i].layer];
        struct cached_layer *cached = &shard->layers[placements[i].layer];
        probe_insert(&cached->view, digests_of(change) + placements[i].first, placements[i].count);
        layer->item_count += placements[i].count;
        cached->view.layer.item_count = layer->item_count;
        cached->has_absorbed |= step->absorbs;
    }
}

// Leaves in the step the changes whose blocks the cache could take, loads those, and sets their
// bits. Each of the changes must be ended, after a failure too.
static bool begin_step(const struct update *update, struct step *step, bool *is_stale,
                       struct error *error) {
    struct cache *cache = step->cache;
    int64_t now = store_now(cache->store);
    choose_shards(update, cache, step->absorbs ? SIZE_MAX : STEP_SIZE, step, now);
    gather(update, step);
    bool ok = !update->changes_tables || find_revived_bits(step, cache, is_stale, error);
    size_t count = 0;
    while (ok && !*is_stale && count < step->count && !cache_is_full(cache)) {
        ok = plan_change(&step->changes[count++], update, cache, now, error);
    }
    if (count < step->count) {
        step->end_shard = step->changes[count].shard;
        step->count = count;
    }
    if (!ok) {
        cache->reads.size = 0;
    }
    ok = ok && (*is_stale || cache_load(cache, is_stale, error));
    if (ok && !*is_stale) {
        threads_share(set_shard_bits, step, count, (size_t)step->entry_count * PROBES_PER_INSERT);
    }
    return ok;
}

bool update_step(struct update *update, struct cache *cache, struct error *error) {
    struct step step = {.cache = cache};
    struct commit commits[SHARDS_PER_STEP] = {0};
    bool is_stale = false;
    bool ok = begin_step(update, &step, &is_stale, error);
    for (size_t i = 0; ok && !is_stale && i < step.count; i++) {
        ok = apply_change(&step.changes[i], update, cache, &commits[i], error);
    }
    ok = ok && (is_stale || store_commit(cache->store, commits, step.count, error));
    bool has_conflict = is_stale;
    for (size_t i = 0; i < step.count; i++) {
        has_conflict |= !commits[i].is_done;
        end_change(&step.changes[i], cache, &commits[i]);
    }
    free(step.entries);
    free(step.presences);
    if (!ok || (is_stale && !cache_refresh(cache, error))) {
        return false;
    }
    if (has_conflict) {
        return retry_after_conflict(cache->store->retry, &update->conflicts, error);
    }
    update->next_shard = step.end_shard;
    update->conflicts = (struct conflicts){0};
    return true;
}

static void absorb_change(struct shard_change *change, struct cache *cache, bool is_loaded) {
    struct shard *shard = &cache->shards[change->shard];
    cache->has_lost_absorbed |= !is_loaded;
    cache->absorbing_count += shard->stored_next_part == 0;
    shard->stored_next_part = change->first_new_part;
    cache_release_shard(cache, shard, is_loaded);
    free_change(change);
}

bool update_copies(const struct segment *segment, struct cache *cache, struct error *error) {
    struct update update = update_of_segment(segment, random_id());
    update.lacks_entries = false;
    update_count(&update, cache->settings);
    cache->keeps_at_once = true;
    bool ok = true;
    while (ok && update.next_shard < update.end_shard && !cache->has_lost_absorbed) {
        struct step step = {.cache = cache, .absorbs = true};
        bool is_stale = false;
        ok = observer_check(cache->store->retry->observer, error) &&
             begin_step(&update, &step, &is_stale, error);
        for (size_t i = 0; i < step.count; i++) {
            absorb_change(&step.changes[i], cache, ok && !is_stale);
        }
        free(step.entries);
        update.next_shard = step.end_shard;
    }
    cache->keeps_at_once = false;
    cache->has_lost_absorbed |= !ok;
    update_free(&update);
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
