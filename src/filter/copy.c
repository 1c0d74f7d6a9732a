// Export and import: copies a filter between two stores, a piece at a time.
#include "bloom/sizing.h"
#include "filter/filter.h"
#include "filter/format1.h"

// The journal is read first. The shards are then copied as they are, whatever folds go on, and
// the journal's entries are written into the copies, as a fold that is repeated would write them.
struct copy {
    struct filter *source;
    struct filter *target;
    struct cache *from;
    struct cache to;

    // The shard that is on its way.
    uint32_t shard;
    struct head head;
    uint64_t stamp; // in the target
    struct buffer piece;
};

static bool write_target(struct copy *copy, const struct write *write, struct error *error) {
    struct store *store = copy->target->store;
    struct buffer head = {0};
    head_encode(&copy->head, &copy->target->settings, copy->shard, &head);
    struct commit commit = {copy->shard, copy->stamp, .head = buffer_span(&head), .writes = write,
                            .write_count = write != NULL};
    bool ok = observer_check(store->retry->observer, error) &&
              store_commit(store, &commit, 1, error) &&
              (commit.is_done ||
               fail_as(error, ERROR_DAMAGED, "it was changed while it was being written"));
    copy->stamp = commit.stamp;
    buffer_free(&head);
    return ok || filter_explain(copy->target, error);
}

static bool is_all_zero(struct span bytes) {
    return bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0;
}

// What is missing is copied as zeros.
static bool copy_part(struct copy *copy, uint32_t part, size_t size, bool *is_short,
                      struct error *error) {
    *is_short = false;
    for (size_t offset = 0; offset < size; offset += MAX_TRANSFER_SIZE) {
        uint32_t piece_size = (uint32_t)MIN(size - offset, MAX_TRANSFER_SIZE);
        struct range_read read = {copy->shard,
                                  part,
                                  (uint32_t)offset,
                                  piece_size,
                                  memset(buffer_reserve(&copy->piece, piece_size), 0, piece_size),
                                  false};
        if (!store_read_ranges(copy->source->store, &read, 1, error)) {
            return false;
        }
        *is_short |= read.is_short;
        struct patch patch = {offset, {read.data, piece_size}};
        struct write write = {part, size, offset == 0, &patch, !is_all_zero(patch.bytes)};
        if ((write.is_new || write.patch_count > 0) && !write_target(copy, &write, error)) {
            return false;
        }
    }
    return true;
}

// Bits that were folded in meanwhile must be counted, or the copy would fill past its rate. A layer
// that has gone meanwhile had expired or was empty.
static bool copy_layer(struct copy *copy, struct layer *layer, struct error *error) {
    bool is_short;
    if (!copy_part(copy, layer->part, layer_size(layer), &is_short, error) ||
        !cache_read_heads(copy->from, copy->shard, copy->shard + 1, error)) {
        return false;
    }
    const struct head *later = &copy->from->shards[copy->shard].head;
    for (const struct layer *now = later->layers; now < later->layers + later->layer_count; now++) {
        if (now->part == layer->part && is_short) {
            return fail_part_damaged(error, &copy->source->settings, copy->shard, layer->part);
        }
        if (now->part == layer->part && now->item_count > layer->item_count) {
            layer->item_count = MIN(now->item_count, layer->capacity);
            return write_target(copy, NULL, error);
        }
    }
    return true;
}

static bool copy_bitmap(struct copy *copy, struct error *error) {
    bool is_short;
    return copy_part(copy, PART_BITMAP, simplehash_size(&copy->source->settings), &is_short,
                     error) &&
           (!is_short || copy->source->is_bare ||
            fail_part_damaged(error, &copy->source->settings, 0, PART_BITMAP));
}

static bool update_target(struct copy *copy, struct update update, struct error *error) {
    return update.entries->count == 0 || update_run(&update, &copy->to, error) ||
           filter_explain(copy->target, error);
}

static bool copy_layers(struct copy *copy, struct error *error) {
    struct entries entries = {0};
    int64_t epoch = 0;
    bool ok = format1_read_entries(copy->from, copy->shard, &entries, &epoch, error);
    head_copy(&copy->head, &copy->from->shards[copy->shard].head);
    ok = ok && (copy->head.layer_count > 0 || write_target(copy, NULL, error));
    for (uint32_t i = 0; ok && i < copy->head.layer_count; i++) {
        ok = copy_layer(copy, &copy->head.layers[i], error);
    }
    ok = ok && update_target(copy,
                             (struct update){&entries, &epoch, 1, random_id(), copy->shard,
                                             .end_shard = copy->shard + 1},
                             error);
    entries_free(&entries);
    return ok;
}

static bool copy_all(struct copy *copy, const struct mirror *mirror, const struct totals *totals,
                     struct error *error) {
    const struct settings *settings = &copy->target->settings;
    bool ok = create_journal(copy->target->store, settings, totals, error) ||
              filter_explain(copy->target, error);
    for (; ok && copy->shard < settings->shard_count; copy->shard++) {
        copy->stamp = 0;
        ok = settings->scheme == SCHEME_SIMPLEHASH ? copy_bitmap(copy, error)
                                                   : copy_layers(copy, error);
    }
    if (ok && mirror_has_sealed(mirror)) {
        ok = update_target(copy, update_of_segment(&mirror->sealed, mirror->sealed.next_id), error);
    }
    if (ok && mirror->exists) {
        ok = update_target(copy, update_of_segment(&mirror->open, random_id()), error);
    }
    return ok;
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
    target->settings = source->settings;
    target->settings.id = random_id();
    target->settings.format = FORMAT_VERSION;
    target->settings.state = FILTER_IMPORTING;
    bool is_ours;
    return filter_begin(target, size, &is_ours, error) &&
           (is_ours || filter_fail_taken(target, FILTER_READY, error));
}

bool filter_copy(struct filter *source, struct filter *target, struct error *error) {
    struct engine *engine = filter_start_engine(source, false, error);
    if (!engine) {
        return filter_explain(source, error);
    }
    struct filter_stats stats = stats_count(engine);
    bool ok = begin_target(source, target, stats.size, error);
    if (ok) {
        struct copy copy = {source, target, engine_cache(engine), .head = EMPTY_HEAD};
        cache_init(&copy.to, target->store, &target->settings, head_decode);
        ok = (copy_all(&copy, engine_mirror(engine), &stats.totals, error) ||
              filter_explain(source, error)) &&
             filter_publish(target, error);
        cache_free(&copy.to);
        head_free(&copy.head);
        buffer_free(&copy.piece);
        if (!ok) {
            store_abandon(target->store);
        }
    }
    engine_close(engine);
    return ok && (target->exists || filter_fail_taken(target, FILTER_READY, error));
}
