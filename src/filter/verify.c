#include "filter/verify.h"

static bool verify_parts(struct cache *cache, uint32_t index, bool only_doubted,
                         struct error *error) {
    const struct shard *shard = &cache->shards[index];
    struct conflicts conflicts = {0};
    for (uint32_t i = 0; shard->is_stale || i < shard->head.count;) {
        if (shard->is_stale) {
            if (!cache_renew(cache, &conflicts, error)) {
                return false;
            }
            i = 0;
            continue;
        }
        const struct copy *copy = &shard->copies[i];
        if (!copy->is_verified && !cache_is_damaged(copy) &&
            (!only_doubted || copy->failure_count > 0)) {
            cache_want(cache, index, i, PIECE_WHOLE);
            bool ok = cache_load(cache, error);
            cache_release(cache);
            if (!ok || !observer_check(cache->store->retry->observer, error)) {
                return false;
            }
            conflicts.count = shard->is_stale ? conflicts.count : 0;
        }
        i++;
    }
    return true;
}

bool verify_shard(struct cache *cache, uint32_t shard, struct error *error) {
    return verify_parts(cache, shard, false, error);
}

bool verify_ends(struct cache *cache, struct error *error) {
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        const struct head *head = &cache->shards[shard].head;
        for (uint32_t i = 0; i < head->count; i++) {
            cache_want_bytes(cache, shard, i, head->parts[i].size - 1, 1);
        }
    }
    bool ok = cache_load(cache, error);
    cache_release(cache);
    for (uint32_t shard = 0; ok && shard < cache->settings->shard_count; shard++) {
        ok = verify_parts(cache, shard, true, error);
    }
    return ok;
}
