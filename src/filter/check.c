#include "filter/check.h"

#include "filter/create.h"
#include "filter/upgrade.h"
#include "filter/verify.h"

// Finding the damage

// Takes the result of a step. Returns whether the check can go on.
static bool note(const struct filter *filter, struct check *check, bool ok,
                 const struct error *error) {
    const struct observer *observer = filter->store->retry->observer;
    if (!ok && error->kind == ERROR_DAMAGED) {
        check->bad_count++;
        observer->notice(observer->context, error->message);
    }
    return ok || error->kind == ERROR_DAMAGED;
}

static bool read_head(struct cache *cache, uint32_t shard, struct error *error) {
    const struct scheme_operations *scheme = scheme_of(cache->settings);
    return cache_read_heads(cache, shard, shard + 1, error) &&
           (!scheme->check || scheme->check(cache, error));
}

static bool check_shard(const struct filter *filter, struct cache *cache, uint32_t shard,
                        struct check *check, struct error *error) {
    for (bool is_done = false; !is_done;) {
        if (!read_head(cache, shard, error)) {
            cache->shards[shard].is_stale = false;
            return note(filter, check, false, error);
        }
        is_done = verify_shard(cache, shard, error);
        if (!note(filter, check, is_done, error)) {
            return false;
        }
    }
    return true;
}

static bool find_damage(const struct filter *filter, struct cache *cache, struct check *check,
                        struct error *error) {
    struct mirror mirror = {filter->store, &filter->settings,
                            .is_optional = filter_may_lack_journal(filter)};
    check->is_changed_export = !store_verify(filter->store, error);
    bool ok = note(filter, check, !check->is_changed_export, error) &&
              note(filter, check, mirror_load(&mirror, error), error);
    for (uint32_t shard = 0; ok && shard < filter->settings.shard_count; shard++) {
        ok = check_shard(filter, cache, shard, check, error);
    }
    check->size = cache->size + mirror.open.size + mirror.sealed.size;
    mirror_free(&mirror);
    return ok;
}

// Discarding it

// If a lost part had removals, all that it outweighed goes with it, or forgotten URLs would be seen
// again. A head of format 1 cannot be written again, so it keeps nothing.
static bool is_spoilt(const struct shard *shard, uint32_t index) {
    const struct head *head = &shard->head;
    const struct part *part = &head->parts[index];
    bool is_spoilt = cache_is_damaged(&shard->copies[index]);
    for (uint32_t i = 0; i < head->count; i++) {
        bool outweighs = i > index && head->parts[i].removal_count > 0 &&
                         (part->kind != KIND_RUN || part->first == head->parts[i].first);
        is_spoilt |= cache_is_damaged(&shard->copies[i]) && (outweighs || head->format == 1);
    }
    return is_spoilt;
}

// Tries once. The shard is then stale unless it has no damaged part.
static bool discard_parts(struct cache *cache, uint32_t index, struct check *check,
                          struct error *error) {
    const struct shard *shard = &cache->shards[index];
    struct next_head next = next_head_of(cache, index);
    uint64_t lost_count = 0;
    for (uint32_t i = 0; i < shard->head.count; i++) {
        const struct part *part = &shard->head.parts[i];
        if (is_spoilt(shard, i)) {
            lost_count += part->count - part->removal_count;
        } else {
            head_add(&next.head, *part);
        }
    }
    bool ok = next.head.count == shard->head.count || cache_commit(cache, &next, 1, true, error);
    check->lost_count += next.is_done ? lost_count : 0;
    next_head_free(&next);
    return ok;
}

static bool repair_shard(struct cache *cache, uint32_t shard, struct check *check,
                         uint32_t *lost_head_count, struct error *error) {
    for (struct conflicts conflicts = {0};;) {
        bool ok = read_head(cache, shard, error);
        if (!ok && error->kind == ERROR_DAMAGED) {
            ++*lost_head_count;
            cache->shards[shard].is_stale = false;
            return store_clear_shard(cache->store, shard, error);
        }
        if (ok && verify_shard(cache, shard, error)) {
            ok = discard_parts(cache, shard, check, error);
            if (!ok || !cache->shards[shard].is_stale) {
                return ok;
            }
            if (!retry_after_conflict(cache->store->retry, &conflicts, error)) {
                return false;
            }
        } else if (error->kind != ERROR_DAMAGED) {
            return false;
        }
    }
}

// What can still be replayed goes into the shards, and a new journal takes the place of the rest.
static bool repair_journal(struct cache *cache, struct check *check, struct error *error) {
    const struct settings *settings = cache->settings;
    struct mirror mirror = {cache->store, .settings = settings};
    bool ok = mirror_load(&mirror, error);
    if (!ok && error->kind == ERROR_DAMAGED) {
        mirror.salvages = true;
        check->has_lost_journal = !mirror_load(&mirror, error);
        struct update update = {changes_new(settings, store_now(cache->store)),
                                .end_shard = settings->shard_count, .may_pass_rate = true};
        changes_add_segment(&update.changes, &mirror.sealed, ALL_KEYS);
        changes_add_segment(&update.changes, &mirror.open, ALL_KEYS);
        ok = (!check->has_lost_journal || error->kind == ERROR_DAMAGED) &&
             update_run(&update, cache, error) &&
             store_clear_shard(cache->store, journal_shard(settings), error) &&
             create_journal(cache->store, settings, &mirror.open.totals, error);
        changes_free(&update.changes);
    }
    mirror_free(&mirror);
    return ok;
}

// The shards are about equal, so the others tell what one without a head has lost.
static bool repair(struct filter *filter, struct cache *cache, struct check *check,
                   struct error *error) {
    struct store *store = filter->store;
    uint32_t shard_count = filter->settings.shard_count;
    uint32_t lost_head_count = 0;
    if (check->is_changed_export && filter->settings.scheme != SCHEME_BLOCKED) {
        return fail(error,
                    "cannot repair %s: its bitmap may have bits that would drop new URLs; use "
                    "another export",
                    store->description);
    }
    bool ok = store_mend(store, error) && upgrade_begin(store, &filter->settings, error);
    // A bitmap outlasts its head.
    const struct scheme_operations *scheme = scheme_of(&filter->settings);
    bool has_bitmap = ok && scheme->check && scheme->check(cache, &(struct error){0});
    for (uint32_t shard = 0; ok && shard < shard_count; shard++) {
        ok = repair_shard(cache, shard, check, &lost_head_count, error);
    }
    ok = ok && (lost_head_count == 0 || (create_shards(store, &filter->settings, error) &&
                                         cache_read_heads(cache, 0, shard_count, error)));
    check->has_lost_shards = lost_head_count == shard_count && !has_bitmap;
    check->lost_count += (cache->item_count + check->lost_count) * lost_head_count /
                         MAX(shard_count - lost_head_count, 1);
    return ok && upgrade_finish(store, &filter->settings, error) &&
           repair_journal(cache, check, error) && store_sync(store, error) &&
           store_trim(store, error);
}

bool filter_check(struct filter *filter, bool repairs, struct check *check, struct error *error) {
    *check = (struct check){.lacks_checksums = is_upgrade_due(&filter->settings) ||
                                               filter->settings.scheme != SCHEME_BLOCKED};
    if (filter->is_bare) {
        return true;
    }
    struct cache cache;
    cache_init(&cache, filter->store, &filter->settings);
    bool ok = find_damage(filter, &cache, check, error) &&
              (!repairs || check->bad_count == 0 || repair(filter, &cache, check, error));
    cache_free(&cache);
    return ok;
}
