#include "filter/upgrade.h"

#include "engine/update.h"
#include "filter/create.h"
#include "old/old.h"

struct totals count_old_totals(const struct cache *cache) {
    struct totals totals = {0};
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        struct head head;
        old_head_decode(buffer_span(&cache->shards[shard].record), cache->settings, shard, &head,
                        &totals);
        head_free(&head);
    }
    return totals;
}

static bool set_state(struct store *store, struct settings *settings, enum filter_state state,
                      struct error *error) {
    struct finding finding = {FOUND_FILTER, .settings = *settings};
    finding.settings.format = FORMAT_VERSION;
    finding.settings.state = state;
    bool is_ours = false;
    if (!store_write_root(store, &finding.settings, &is_ours, error) ||
        (!is_ours && !store_find(store, &finding, error))) {
        return false;
    }
    if (finding.kind != FOUND_FILTER || finding.settings.id != settings->id ||
        finding.settings.state == FILTER_DROPPING) {
        return store_fail_replaced(store, error);
    }
    *settings = finding.settings;
    return true;
}

bool upgrade_begin(struct store *store, struct settings *settings, struct error *error) {
    if (settings->format == FORMAT_VERSION) {
        return true;
    }
    struct error notice;
    fail(&notice,
         "upgrading %s to format %d; older releases can no longer use it (if one is running, "
         "ignore its advice to drop it)",
         store->description, FORMAT_VERSION);
    store->retry->observer->notice(store->retry->observer->context, notice.message);
    bool ok = true;
    while (ok && settings->format < FORMAT_VERSION) {
        ok = set_state(store, settings, FILTER_UPGRADING, error);
    }
    return ok;
}

// Release 1 cannot read the directories that commits now write to a file. With one of them there,
// it can no longer take the journal's room for free, whatever it was in the middle of.
static bool rewrite_first_shard(struct cache *cache, struct error *error) {
    struct conflicts conflicts = {0};
    for (;;) {
        struct commit commit = {0, cache->shards[0].stamp,
                                .head = buffer_span(&cache->shards[0].record),
                                .is_essential = true};
        if (!store_commit(cache->store, &commit, 1, error) ||
            !cache_read_heads(cache, 0, 1, error)) {
            return false;
        }
        if (commit.is_done || !retry_after_conflict(cache->store->retry, &conflicts, error)) {
            return commit.is_done;
        }
    }
}

struct new_journal {
    bool is_needed;
    struct totals totals;
};

// The counts are whole for whoever makes the journal, since no shard is converted before it.
static bool add_journal(struct cache *cache, struct new_journal *journal, struct error *error) {
    for (uint32_t shard = 0; !journal->is_needed && shard < cache->settings->shard_count; shard++) {
        if (cache->shards[shard].head.format == 1) {
            *journal = (struct new_journal){true, count_old_totals(cache)};
            if (!rewrite_first_shard(cache, error)) {
                return false;
            }
        }
    }
    return !journal->is_needed ||
           create_journal(cache->store, cache->settings, &journal->totals, error);
}

// Each of these two tries once, and leaves the shard stale if another process has changed it.

static bool convert_head(struct cache *cache, uint32_t index, struct error *error) {
    const struct shard *shard = &cache->shards[index];
    struct update update = {changes_new(cache->settings, store_now(cache->store)),
                            .next_shard = index, .end_shard = index + 1, .saves_room = true};
    bool ok = true;
    for (uint32_t i = 0; ok && !shard->is_stale && i < shard->head.count; i++) {
        if (shard->head.parts[i].kind > KIND_TABLE) {
            const char *bytes = cache_want(cache, index, i, PIECE_WHOLE);
            ok = cache_load(cache, error);
            if (ok && !shard->is_stale) {
                old_list_add_changes(&shard->head.parts[i], bytes, index, &update.changes);
            }
            cache_release(cache);
        }
    }
    changes_sort(&update.changes);
    ok = ok && (shard->is_stale || update_step(&update, cache, error));
    changes_free(&update.changes);
    return ok;
}

static bool add_checksums(struct cache *cache, uint32_t index, struct error *error) {
    const struct shard *shard = &cache->shards[index];
    struct next_head next = next_head_of(cache, index);
    bool ok = true;
    for (uint32_t i = 0; ok && !shard->is_stale && i < shard->head.count; i++) {
        struct part part = shard->head.parts[i];
        if (!part.checksum) {
            const char *bytes = cache_want(cache, index, i, PIECE_WHOLE);
            ok = cache_load(cache, error);
            part.checksum = part_checksum(&part, bytes);
            cache_release(cache);
        }
        head_add(&next.head, part);
    }
    ok = ok && (shard->is_stale || cache_commit(cache, &next, 1, true, error));
    next_head_free(&next);
    return ok;
}

static bool upgrade_shard(struct cache *cache, uint32_t index, struct error *error) {
    const struct head *head = &cache->shards[index].head;
    struct conflicts conflicts = {0};
    while (head->format < FORMAT_VERSION || (head->count > 0 && !head->parts[0].checksum)) {
        if (!observer_check(cache->store->retry->observer, error) ||
            !(head->format < FORMAT_VERSION ? convert_head : add_checksums)(cache, index, error) ||
            (cache->shards[index].is_stale && !cache_renew(cache, &conflicts, error))) {
            return false;
        }
    }
    return true;
}

bool upgrade_finish(struct store *store, struct settings *settings, struct error *error) {
    if (!is_upgrade_due(settings)) {
        return true;
    }
    struct cache cache;
    cache_init(&cache, store, settings);
    struct new_journal journal = {0};
    bool ok = true;
    // The last pass finds nothing to do, since a server may have gone back in time under the
    // others.
    for (uint32_t generation = UINT32_MAX; ok && generation != cache.generation;) {
        ok = cache_read_heads(&cache, 0, settings->shard_count, error) &&
             add_journal(&cache, &journal, error);
        generation = cache.generation;
        for (uint32_t shard = 0; ok && shard < settings->shard_count; shard++) {
            ok = upgrade_shard(&cache, shard, error);
        }
    }
    cache_free(&cache);
    return ok && set_state(store, settings, FILTER_READY, error) && store_trim(store, error);
}
