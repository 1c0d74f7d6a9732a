// The blocked scheme: looks URLs up in the layers of their shards. Lines are sorted by shard, so
// that each layer is read once, and probed while it is in the processor's cache.
#include "engine/scheme.h"

#include "base/threads.h"
#include "bloom/probe.h"

#define PREFETCH_DISTANCE 16

// As BLOCK_COMMAND_COST. A line that comes alone pays this for one block, which a copy would save.
// It counts only once it is paid, so that a one-off question reads no more than its blocks.
#define ROUND_TRIP_COST (64 * KIB)

// A shard's lines that no layer has known so far.
struct shard_lines {
    uint32_t *lines;
    size_t count;
};

struct probe {
    uint32_t shard;
    uint32_t layer;
};

struct search {
    struct cache *cache;
    const struct query *query;
    struct shard_lines *shards;
    uint32_t *sorted;
    struct buffer probes; // whose blocks have been asked for, in the order of the shards
    size_t probed_count;  // the lines of each, added up
    bool is_stale;
};

static void sort_into_shards(struct search *search) {
    const struct query *query = search->query;
    const struct digest *digests = query->work->digests;
    struct shard_lines *shards = search->shards;
    for (size_t i = 0; i < query->count; i++) {
        shards[digests[query->lines[i]].shard].count++;
    }
    uint32_t *rest = search->sorted;
    for (uint32_t shard = 0; shard < search->cache->settings->shard_count; shard++) {
        shards[shard].lines = rest;
        rest += shards[shard].count;
        shards[shard].count = 0;
    }
    for (size_t i = 0; i < query->count; i++) {
        struct shard_lines *shard = &shards[digests[query->lines[i]].shard];
        shard->lines[shard->count++] = query->lines[i];
        query->presences[query->lines[i]] = URL_KNOWN;
    }
}

static void mark(const struct query *query, const struct shard_lines *shard,
                 enum presence presence) {
    for (size_t i = 0; i < shard->count; i++) {
        query->presences[shard->lines[i]] = (uint8_t)presence;
    }
}

static void probe_table(const struct query *query, const struct view *table,
                        struct shard_lines *shard) {
    size_t kept = 0;
    for (size_t i = 0; i < shard->count; i++) {
        uint32_t line = shard->lines[i];
        if (i + PREFETCH_DISTANCE < shard->count) {
            __builtin_prefetch(&query->work->digests[shard->lines[i + PREFETCH_DISTANCE]]);
        }
        if (forgotten_has(table, query->work->digests[line].fingerprint)) {
            query->presences[line] = URL_FORGOTTEN;
        } else {
            shard->lines[kept++] = line;
        }
    }
    shard->count = kept;
}

static void probe_layer(const struct search *search, const struct view *view,
                        struct shard_lines *shard) {
    const struct query *query = search->query;
    if (view->layer.kind == LAYER_FORGOTTEN) {
        probe_table(query, view, shard);
        return;
    }
    if (query->task == TASK_INSERT &&
        view->layer.epoch < epoch_at(search->cache->settings, query->now)) {
        mark(query, shard, URL_KNOWN_EARLIER);
    }
    shard->count = probe_keep_absent(view, query->work->digests, shard->lines, shard->count);
}

static struct probe *probes_of(const struct search *search, size_t *count) {
    *count = search->probes.size / sizeof(struct probe);
    return (struct probe *)search->probes.data;
}

static struct cached_layer *layer_of(const struct search *search, struct probe probe) {
    return &search->cache->shards[probe.shard].layers[probe.layer];
}

// Each of a shard's probes narrows the lines of the next, so the call for the first does them all.
static void probe_shard(void *context, size_t first) {
    const struct search *search = context;
    size_t count;
    const struct probe *probes = probes_of(search, &count);
    uint32_t shard = probes[first].shard;
    if (first > 0 && probes[first - 1].shard == shard) {
        return;
    }
    for (size_t i = first; i < count && probes[i].shard == shard; i++) {
        probe_layer(search, &layer_of(search, probes[i])->view, &search->shards[shard]);
    }
}

static bool run_probes(struct search *search, struct error *error) {
    bool ok = cache_load(search->cache, &search->is_stale, error);
    bool is_sound = ok && !search->is_stale;
    size_t count;
    const struct probe *probes = probes_of(search, &count);
    if (is_sound) {
        threads_share(probe_shard, search, count, search->probed_count);
    }
    for (size_t i = 0; i < count; i++) {
        cache_release(search->cache, layer_of(search, probes[i]), is_sound);
    }
    search->probes.size = search->probed_count = 0;
    return ok;
}

// Newest first, since that is where repeats mostly are.
static bool plan_probes(struct search *search, uint32_t shard, enum layer_kind kind,
                        struct error *error) {
    struct cache *cache = search->cache;
    const struct head *head = &cache->shards[shard].head;
    const struct shard_lines *lines = &search->shards[shard];
    int64_t first_live = first_live_epoch(cache->settings, search->query->now);
    for (uint32_t i = head->layer_count; lines->count > 0 && !search->is_stale && i-- > 0;) {
        const struct layer *layer = &head->layers[i];
        if (layer->kind == kind && layer->item_count > 0 && layer->epoch >= first_live) {
            struct probe probe = {shard, i};
            cache_want(cache, shard, i, search->query->work->digests, lines->lines, lines->count);
            layer_of(search, probe)->sparse_cost += search->query->count == 1 ? ROUND_TRIP_COST : 0;
            buffer_append(&search->probes, &probe, sizeof probe);
            search->probed_count += lines->count;
            if (cache_is_full(cache) && !run_probes(search, error)) {
                return false;
            }
        }
    }
    return true;
}

static bool look_up(struct cache *cache, const struct query *query, bool *is_stale,
                    struct error *error) {
    uint32_t shard_count = cache->settings->shard_count;
    struct search search = {cache, query, allocate(shard_count, sizeof *search.shards),
                            .sorted = reallocate(NULL, query->count, sizeof *search.sorted)};
    sort_into_shards(&search);
    bool ok = true;
    for (uint32_t shard = 0; ok && shard < shard_count; shard++) {
        if (search.shards[shard].count > 0) {
            ok = query->ignores_forgetting || plan_probes(&search, shard, LAYER_FORGOTTEN, error);
            ok = ok && plan_probes(&search, shard, LAYER_BLOOM, error);
        }
    }
    ok = ok && (search.is_stale || run_probes(&search, error));
    for (uint32_t shard = 0; shard < shard_count; shard++) {
        mark(query, &search.shards[shard], URL_ABSENT);
    }
    *is_stale = search.is_stale;
    buffer_free(&search.probes);
    free(search.sorted);
    free(search.shards);
    return ok;
}

static struct digest digest(const struct settings *settings, struct span key, void *detail) {
    (void)detail;
    return digest_of(key, settings->shard_count);
}

const struct scheme_operations blocked_scheme = {head_decode, digest, look_up, NULL};
