#include "filter/copy.h"

#include "filter/contents.h"
#include "filter/create.h"
#include "filter/stats.h"
#include "old/old.h"

struct copying {
    struct filter *source;
    struct filter *target;
    struct cache *from;
    struct cache to;
};

static bool check_written(const struct copying *copying, bool ok, bool is_done,
                          struct error *error) {
    ok = ok && (is_done || fail_as(error, ERROR_DAMAGED, "it was changed while it was written"));
    return ok || filter_explain(copying->target, error);
}

// What the script has not written of its bitmap is zeros.
static bool copy_bitmap(struct copying *copying, struct error *error) {
    size_t size = bitmap_size(&copying->source->settings);
    uint32_t piece_size = (uint32_t)MIN(size, BITMAP_PIECE_SIZE);
    char *piece = allocate(piece_size, 1);
    struct shard *shard = &copying->to.shards[0];
    bool ok = true;
    for (size_t offset = 0; ok && offset < size; offset += piece_size) {
        struct range_read read = {0, PART_BITMAP, (uint32_t)offset, piece_size,
                                  .data = memset(piece, 0, piece_size)};
        ok = observer_check(copying->to.store->retry->observer, error) &&
             store_read_ranges(copying->source->store, &read, 1, error) &&
             (!read.is_short || copying->source->is_bare ||
              fail_part_damaged(error, &copying->source->settings, 0, PART_BITMAP));
        if (ok && (piece[0] != 0 || memcmp(piece, piece + 1, piece_size - 1) != 0)) {
            struct write write = {PART_BITMAP, size, false, {piece, piece_size}, offset};
            struct commit commit = {0, shard->stamp, .head = buffer_span(&shard->record),
                                    .writes = &write, .write_count = 1};
            ok = store_commit(copying->to.store, &commit, 1, error);
            ok = check_written(copying, ok, commit.is_done, error);
            shard->stamp = commit.stamp;
        }
    }
    free(piece);
    return ok;
}

// It goes after the first `kept_count` that the target's shard has.
static bool copy_layer(struct copying *copying, uint32_t shard, struct part layer,
                       const char *bytes, uint32_t kept_count, struct error *error) {
    struct next_head next = next_head_of(&copying->to, shard);
    for (uint32_t i = 0; i < kept_count; i++) {
        head_add(&next.head, copying->to.shards[shard].head.parts[i]);
    }
    layer.checksum = part_checksum(&layer, bytes);
    next_head_add_new(&next, layer,
                      memcpy(pages_allocate(layer.size + PART_PADDING), bytes, layer.size));
    bool ok = cache_commit(&copying->to, &next, 1, false, error);
    ok = check_written(copying, ok, next.is_done, error);
    next_head_free(&next);
    return ok;
}

// Takes either the log and the list, or the layers.
static bool copy_frozen_kind(struct copying *copying, uint32_t index, bool takes_lists,
                             struct changes *changes, struct error *error) {
    const struct shard *shard = &copying->from->shards[index];
    bool ok = true;
    for (uint32_t i = 0, copied_count = 0; ok && !shard->is_stale && i < shard->head.frozen_count;
         i++) {
        const struct part *part = &shard->head.parts[i];
        if ((part->kind > KIND_TABLE) != takes_lists || part->count == 0 ||
            part->epoch < changes->first_epoch) {
            continue;
        }
        const char *bytes = cache_want(copying->from, index, i, PIECE_WHOLE);
        ok = cache_load(copying->from, error);
        if (ok && !shard->is_stale && takes_lists) {
            old_list_add_changes(part, bytes, index, changes);
        } else if (ok && !shard->is_stale) {
            ok = copy_layer(copying, index, *part, bytes, copied_count++, error);
        }
        cache_release(copying->from);
    }
    return ok;
}

// A log comes before the layers, since release 1 moves its URLs that way.
static bool copy_frozen(void *context, uint32_t shard, struct changes *changes,
                        struct error *error) {
    return copy_frozen_kind(context, shard, true, changes, error) &&
           copy_frozen_kind(context, shard, false, changes, error);
}

static bool copy_keys(struct copying *copying, struct engine *engine, struct error *error) {
    struct contents contents = {engine, copy_frozen, .context = copying};
    bool ok = true;
    while (ok && !contents_are_read(&contents)) {
        struct update update = {changes_new(copying->to.settings, store_now(copying->to.store)),
                                .next_shard = contents.shard, .may_pass_rate = true};
        ok = contents_read(&contents, &update.changes, error);
        update.end_shard = contents.shard + (contents.key != 0);
        ok = ok && check_written(copying, update_run(&update, &copying->to, error), true, error);
        changes_free(&update.changes);
    }
    return ok;
}

static bool fill_target(struct filter *source, struct filter *target, struct engine *engine,
                        const struct totals *totals, struct error *error) {
    const struct settings *settings = &target->settings;
    struct copying copying = {source, target, .from = engine_cache(engine)};
    cache_init(&copying.to, target->store, settings);
    bool ok = create_journal(target->store, settings, totals, error) &&
              create_shards(target->store, settings, error) &&
              cache_read_heads(&copying.to, 0, settings->shard_count, error);
    ok = check_written(&copying, ok, true, error) &&
         (settings->scheme == SCHEME_BLOCKED ? copy_keys(&copying, engine, error)
                                             : copy_bitmap(&copying, error));
    cache_free(&copying.to);
    return ok || filter_explain(source, error);
}

static bool begin_target(const struct filter *source, struct filter *target, uint64_t size,
                         struct error *error) {
    struct finding finding;
    if (!store_find(target->store, &finding, error)) {
        return filter_explain(target, error);
    }
    if (finding.kind != FOUND_NOTHING) {
        return filter_fail_taken(target, finding.settings.state, error);
    }
    target->store->file_status = source->store->file_status;
    target->settings = source->settings;
    target->settings.id = random_id();
    target->settings.format = FORMAT_VERSION;
    target->settings.state = FILTER_IMPORTING;
    bool is_ours;
    return filter_begin(target, size, &is_ours, error) &&
           (is_ours || filter_fail_taken(target, FILTER_READY, error));
}

bool filter_copy(struct filter *source, struct filter *target, struct error *error) {
    struct engine *engine =
        store_verify(source->store, error) ? filter_start_engine(source, false, error) : NULL;
    if (!engine) {
        return filter_explain(source, error);
    }
    struct filter_stats stats = stats_count(engine);
    bool ok = begin_target(source, target, stats.size, error);
    if (ok) {
        ok = fill_target(source, target, engine, &stats.totals, error) &&
             filter_publish(target, error);
        if (!ok) {
            store_abandon(target->store);
        }
    }
    engine_close(engine);
    return ok && (target->exists || filter_fail_taken(target, FILTER_READY, error));
}
