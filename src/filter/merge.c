#include "filter/merge.h"

#include "filter/contents.h"

#define MOST_ASKED_COUNT ((uint32_t)1 << 18)

static bool has_frozen_parts(struct engine *engine) {
    const struct cache *cache = engine_cache(engine);
    bool has_any = is_upgrade_due(cache->settings);
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        has_any |= cache->shards[shard].head.frozen_count > 0;
    }
    return has_any;
}

// NULL if there is none.
static const char *find_obstacle(const struct settings *source, const struct settings *target) {
    if (source->scheme != SCHEME_BLOCKED || target->scheme != SCHEME_BLOCKED) {
        return "a plain bitmap has no keys that could be merged";
    }
    if (source->normal_form != target->normal_form ||
        strcmp(source->ignored_params, target->ignored_params) != 0) {
        return "it has another normal form (--normalize, --ignore-param) than the target";
    }
    if (source->window != target->window) {
        return "it has another --window than the target";
    }
    if (source->shard_count != target->shard_count) {
        return "it has another number of shards than the target, from its --capacity";
    }
    return source->key_bits < target->key_bits
               ? "its keys are too narrow for the target, whose --error-rate is lower or whose "
                 "--capacity is higher"
               : NULL;
}

bool merge_check_source(struct filter *source, const struct settings *settings,
                        struct error *error) {
    struct engine *engine =
        store_verify(source->store, error) ? filter_start_engine(source, false, error) : NULL;
    if (!engine) {
        return filter_explain(source, error);
    }
    const char *obstacle = find_obstacle(&source->settings, settings);
    if (!obstacle && has_frozen_parts(engine)) {
        obstacle = "it has the Bloom layers of an older format, which cannot give their URLs back; "
                   "such a filter can only be the target";
    }
    engine_close(engine);
    return !obstacle || fail(error, "cannot merge %s: %s", source->store->description, obstacle);
}

struct merging {
    struct cache *cache; // the target's
    struct work work;
    struct query query;
    struct update update; // of what the target lacks
    uint64_t added_count;
};

// A key that the target has until as late or later needs nothing, so merging twice changes nothing.
static bool add_lacking(struct merging *merging, uint32_t shard, struct lot lot,
                        struct error *error) {
    struct query *query = &merging->query;
    query->count = lot.count;
    query->lasting_epoch = lot.epoch;
    for (uint32_t i = 0; i < lot.count; i++) {
        merging->work.digests[i] = (struct digest){lot.entries[i], .shard = shard};
        merging->work.absent_since[i] = 0;
        query->lines[i] = i;
    }
    if (!blocked_scheme.look_up(merging->cache, query, error)) {
        return false;
    }
    for (uint32_t i = 0; i < lot.count; i++) {
        enum presence presence = query->presences[i];
        if (presence != URL_KNOWN) {
            changes_add(&merging->update.changes, shard, lot.entries[i], lot.epoch,
                        presence == URL_FORGOTTEN);
            merging->added_count += presence != URL_KNOWN_EARLIER;
        }
    }
    return true;
}

// What the source has forgotten is the last lot, which is left out.
static bool add_stretch(struct merging *merging, const struct changes *offered,
                        struct error *error) {
    struct update *update = &merging->update;
    bool ok = cache_read_heads(merging->cache, update->next_shard, update->end_shard, error);
    for (uint32_t shard = update->next_shard; shard < update->end_shard; shard++) {
        for (unsigned index = 0; index < REMOVAL_LOT; index++) {
            struct lot rest = changes_lot(offered, shard, index);
            for (struct lot some; ok && rest.count > 0;
                 rest.entries += some.count, rest.count -= some.count) {
                some = rest;
                some.count = MIN(rest.count, MOST_ASKED_COUNT);
                ok = add_lacking(merging, shard, some, error);
            }
        }
    }
    return ok && update_run(update, merging->cache, error);
}

static bool add_contents(struct contents *contents, const struct filter *source,
                         struct engine *target, uint64_t *added_count, struct error *error) {
    struct cache *cache = engine_cache(target);
    struct merging merging = {cache, .work = work_new(cache->settings, MOST_ASKED_COUNT)};
    merging.query = (struct query){.work = &merging.work,
                                   .lines = allocate(MOST_ASKED_COUNT, sizeof(uint32_t)),
                                   .presences = merging.work.verdicts,
                                   .has_only_keys = true};
    bool ok = true;
    while (ok && !contents_are_read(contents)) {
        merging.query.now = store_now(cache->store);
        merging.added_count = 0;
        struct changes offered = changes_new(cache->settings, merging.query.now);
        merging.update = (struct update){changes_new(cache->settings, merging.query.now),
                                         .next_shard = contents->shard};
        ok = contents_read(contents, &offered, error) || filter_explain(source, error);
        merging.update.end_shard = contents->shard + (contents->key != 0);
        changes_sort(&offered);
        ok = ok && add_stretch(&merging, &offered, error);
        engine_count_added(target, ok ? merging.added_count : 0);
        *added_count += ok ? merging.added_count : 0;
        changes_free(&offered);
        changes_free(&merging.update.changes);
    }
    free(merging.query.lines);
    work_free(&merging.work);
    return ok;
}

bool merge_filter(struct filter *source, struct filter *target, uint64_t *added_count,
                  struct error *error) {
    struct contents contents = {.engine = filter_start_engine(source, false, error)};
    if (!contents.engine) {
        return filter_explain(source, error);
    }
    struct engine *engine = filter_start_engine(target, true, error);
    bool ok = engine && engine_fold(engine, error) &&
              add_contents(&contents, source, engine, added_count, error) &&
              engine_fold(engine, error);
    struct error later;
    ok &= engine && engine_leave(engine, ok ? error : &later);
    ok = ok && store_trim(target->store, error);
    engine_close(engine);
    engine_close(contents.engine);
    return ok || filter_explain(target, error);
}
