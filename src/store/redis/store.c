// Opens a Redis store and reads from it, and asks its servers about their settings.
#include "store/redis/parts.h"

#include <stdio.h>

#define READ_PIECE_SIZE MIB

static bool read_heads(struct store *store, struct head_read *reads, size_t count,
                       struct error *error) {
    struct redis_store *redis = as_redis(store);
    redis_start(redis);
    for (size_t i = 0; i < count; i++) {
        const char *key = key_of_head(&redis->keys, &redis->settings, reads[i].shard);
        redis_queue(redis, WORDS("HMGET", key, "head", "stamp"));
    }
    bool ok = redis_send_watched(redis, error);
    for (size_t i = 0; ok && i < count; i++) {
        const redisReply *reply = redis_reply(redis, i);
        reads[i].record.size = reads[i].stamp = 0;
        if (reply_is_array(reply, 2) && reply_is(reply->element[0], REDIS_REPLY_STRING)) {
            buffer_append(&reads[i].record, reply->element[0]->str, reply->element[0]->len);
            reads[i].stamp = strtoull(reply_span(reply->element[1]).data, NULL, 10);
        }
        ok = reply_is_error(reply, "WRONGTYPE") || redis_expect(redis, i, REDIS_REPLY_ARRAY, error);
    }
    return ok;
}

static bool read_ranges(struct store *store, struct range_read *reads, size_t count,
                        struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline *pipeline = redis_start(redis);
    const char *key = NULL;
    for (const struct range_read *read = reads; read < reads + count; read++) {
        if (!key || read->shard != read[-1].shard || read->part != read[-1].part) {
            key = key_of_part(&redis->keys, &redis->settings, read->shard, read->part);
        }
        for (size_t done = 0; done < read->size; done += READ_PIECE_SIZE) {
            redis_queue_range(redis, key, read->offset + done,
                              MIN(read->size - done, READ_PIECE_SIZE), read->data + done);
        }
    }
    if (!redis_send_reads(redis, error)) {
        return false;
    }
    const struct command *piece = pipeline_at(pipeline, 0);
    for (struct range_read *read = reads; read < reads + count; read++) {
        read->is_short = false;
        for (size_t done = 0; done < read->size; done += READ_PIECE_SIZE, piece++) {
            read->is_short |= piece->sunk_size < piece->sink_size;
        }
    }
    return true;
}

// What follows the label in a reply to INFO, or "".
static const char *info_value(const redisReply *info, const char *label) {
    const char *found = strstr(reply_span(info).data, label);
    return found ? found + strlen(label) : "";
}

static void take_memory_info(const redisReply *info, struct server_config *config) {
    uint64_t limit = strtoull(info_value(info, "\nmaxmemory:"), NULL, 10);
    uint64_t used = strtoull(info_value(info, "\nused_memory:"), NULL, 10);
    config->has_limit &= limit > 0;
    config->free_size += limit > used ? limit - used : 0;

    // The volatile-* policies take only keys that expire, and a filter's never do.
    const char *policy = info_value(info, "\nmaxmemory_policy:");
    if (span_starts_with(span_of(policy), "allkeys")) {
        snprintf(config->evicting_policy, sizeof config->evicting_policy, "%.*s",
                 (int)strcspn(policy, "\r\n"), policy);
    }
}

// Many servers refuse these questions, which is no error.
static bool read_config(struct store *store, struct server_config *config, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline *pipeline = redis_start(redis);
    if (!redis_queue_for_masters(redis->client, pipeline, WORDS("INFO"), error)) {
        return false;
    }
    size_t master_count = pipeline_count(pipeline);
    for (size_t i = 0; i < master_count; i++) {
        pipeline_begin(pipeline, pipeline_at(pipeline, i)->slot, WORDS("CONFIG", "GET", "save"));
    }
    bool ok = redis_send(redis, error);
    *config = (struct server_config){.has_limit = true};
    for (size_t i = 0; ok && i < master_count; i++) {
        const redisReply *info = redis_reply(redis, i);
        const redisReply *save = redis_reply(redis, master_count + i);
        take_memory_info(info, config);
        bool lacks_snapshots = reply_is_array(save, 2) && reply_span(save->element[1]).size == 0;
        config->lacks_persistence |= lacks_snapshots && *info_value(info, "\naof_enabled:") == '0';
    }
    return ok;
}

static int64_t now(struct store *store) {
    return clock_steady() + as_redis(store)->clock_offset;
}

static void close_store(struct store *store) {
    buffer_free(&as_redis(store)->keys.text);
    buffer_free(&as_redis(store)->description);
    pipeline_free(&as_redis(store)->pipeline);
    buffer_free(&as_redis(store)->stored_tail);
    free(store);
}

// Persistence is the server's job, so there is nothing to sync or to trim.
static const struct store_operations operations = {
    .find = redis_find,
    .write_root = redis_write_root,
    .abandon = redis_abandon,
    .drop = redis_drop,
    .read_heads = read_heads,
    .read_ranges = read_ranges,
    .commit = redis_commit,
    .exchange = redis_exchange,
    .set_bits = redis_set_bits,
    .now = now,
    .close = close_store,
    .read_config = read_config,
    .clear_shard = redis_clear_shard,
};

struct store *redis_store_open(struct redis_client *client, const char *name, struct retry *retry) {
    struct redis_store *redis = allocate(1, sizeof *redis);
    redis->client = client;
    keys_init(&redis->keys, name);
    buffer_printf(&redis->description, "filter '%s' in Redis at %s", name, redis_place(client));
    redis->clock_offset = clock_wall() - clock_steady();
    redis->store = (struct store){&operations, redis->description.data, .retry = retry};
    return &redis->store;
}
