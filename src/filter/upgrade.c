#include "filter/upgrade.h"

#include "engine/update.h"
#include "filter/create.h"
#include "filter/format1.h"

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

static bool convert_shard(struct cache *cache, uint32_t shard, struct error *error) {
    struct entries entries = {0};
    int64_t epoch = 0;
    struct update update = {
        &entries, &epoch, 1, random_id(), shard, shard + 1, .replaces_format_1 = true};
    bool ok = observer_check(cache->store->retry->observer, error);
    while (ok && format1_describe(cache, shard, &(struct format1_head){0})) {
        ok = format1_read_entries(cache, shard, &entries, &epoch, error);
        if (ok && format1_describe(cache, shard, &(struct format1_head){0})) {
            update_count(&update, cache->settings);
            ok = update_step(&update, cache, error) &&
                 cache_read_heads(cache, shard, shard + 1, error);
        }
        entries_free(&entries);
    }
    update_free(&update);
    return ok;
}

// The counts are whole for whoever makes the journal, since no shard is converted before it.
static bool convert_shards(struct store *store, const struct settings *settings,
                           struct error *error) {
    struct cache cache;
    cache_init(&cache, store, settings, format1_scheme(settings)->decode_head);
    bool ok = cache_refresh(&cache, error) && rewrite_first_shard(&cache, error);
    struct totals totals = format1_totals(&cache);
    ok = ok && create_journal(store, settings, &totals, error);
    for (uint32_t shard = 0; ok && shard < settings->shard_count; shard++) {
        ok = convert_shard(&cache, shard, error);
    }
    cache_free(&cache);
    return ok;
}

// One that is damaged is left as it is.
static bool check_shards(struct store *store, const struct settings *settings,
                         struct error *error) {
    struct cache cache;
    cache_init(&cache, store, settings, format1_scheme(settings)->decode_head);
    bool ok = (settings->state != FILTER_CREATING || create_shards(store, settings, true, error)) &&
              cache_refresh(&cache, error);
    cache_free(&cache);
    return ok;
}

bool upgrade_filter(struct store *store, struct settings settings, struct error *error) {
    bool is_ours = true;
    if (settings.format < FORMAT_VERSION) {
        if (!check_shards(store, &settings, error)) {
            return false;
        }
        settings.format = FORMAT_VERSION;
        settings.state = FILTER_UPGRADING;
        if (!store_change_root(store, &settings, &is_ours, error)) {
            return false;
        }
    }
    if (!is_ours) {
        return true;
    }
    struct error notice;
    fail(&notice,
         "upgrading %s to format %d; bfdedup 1 can no longer use it (if one is running, ignore its "
         "advice to drop it)",
         store->description, FORMAT_VERSION);
    store->retry->observer->notice(store->retry->observer->context, notice.message);
    settings.state = FILTER_READY;
    return convert_shards(store, &settings, error) &&
           store_change_root(store, &settings, &is_ours, error) && store_trim(store, error);
}
