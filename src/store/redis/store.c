// Opens a Redis store, and reads from it.
#include "store/redis/parts.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>
#include <sys/param.h>

#define READ_PIECE_SIZE MIB

static bool take_head(struct redis_store *redis, const struct command *command,
                      struct head_read *read, struct error *error) {
    read->record.size = read->stamp = 0;
    if (!reply_is_array(command->reply, 2)) {
        return reply_is_error(command->reply, "WRONGTYPE") ||
               redis_unexpected(redis->client, command, error);
    }
    const redisReply *head = command->reply->element[0];
    const redisReply *stamp = command->reply->element[1];
    if (reply_is(head, REDIS_REPLY_STRING) && reply_is(stamp, REDIS_REPLY_STRING)) {
        buffer_append(&read->record, head->str, head->len);
        read->stamp = strtoull(stamp->str, NULL, 10);
    }
    return true;
}

static bool read_heads(struct store *store, struct head_read *reads, size_t count,
                       struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline pipeline = {0};
    for (size_t i = 0; i < count; i++) {
        pipeline_key(&pipeline, "HMGET",
                     key_of_head(&redis->keys, &redis->settings, reads[i].shard), 2);
        pipeline_text(&pipeline, "head");
        pipeline_text(&pipeline, "stamp");
    }
    bool ok = redis_run_watched(redis, &pipeline, error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = take_head(redis, pipeline_at(&pipeline, i), &reads[i], error);
    }
    pipeline_free(&pipeline);
    return ok;
}

void redis_queue_range(struct pipeline *pipeline, struct redis_key key, size_t offset, size_t size,
                       char *sink) {
    pipeline_key(pipeline, "GETRANGE", key, 2);
    pipeline_number(pipeline, offset);
    pipeline_number(pipeline, offset + size - 1);
    pipeline_sink(pipeline, sink, size);
}

// A key of the wrong type reads as a missing one.
bool redis_check_range(struct redis_store *redis, const struct command *command,
                       struct error *error) {
    return !command->reply || reply_is_error(command->reply, "WRONGTYPE") ||
           redis_unexpected(redis->client, command, error);
}

static void queue_range_reads(struct redis_store *redis, struct pipeline *pipeline,
                              const struct range_read *reads, size_t count) {
    struct redis_key key = {0};
    for (const struct range_read *read = reads; read < reads + count; read++) {
        if (read == reads || read->shard != read[-1].shard || read->part != read[-1].part) {
            key = key_of_part(&redis->keys, &redis->settings, read->shard, read->part);
        }
        for (size_t done = 0; done < read->size; done += READ_PIECE_SIZE) {
            redis_queue_range(pipeline, key, read->offset + done,
                              MIN(read->size - done, READ_PIECE_SIZE), read->data + done);
        }
    }
}

static bool read_ranges(struct store *store, struct range_read *reads, size_t count,
                        struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline pipeline = {0};
    queue_range_reads(redis, &pipeline, reads, count);
    bool ok = redis_run(redis->client, &pipeline, error);
    for (size_t i = 0, next = 0; ok && i < count; i++) {
        reads[i].is_short = false;
        for (size_t done = 0; ok && done < reads[i].size; done += READ_PIECE_SIZE) {
            const struct command *command = pipeline_at(&pipeline, next++);
            reads[i].is_short |= command->sunk_size < command->sink_size;
            ok = redis_check_range(redis, command, error);
        }
    }
    pipeline_free(&pipeline);
    return ok;
}

static int64_t now(struct store *store) {
    return clock_steady() + as_redis(store)->clock_offset;
}

static void close_store(struct store *store) {
    keys_free(&as_redis(store)->keys);
    buffer_free(&as_redis(store)->description);
    pipeline_free(&as_redis(store)->pipeline);
    buffer_free(&as_redis(store)->stored_tail);
    free(store);
}

// Persistence is the server's job.
static const struct store_operations operations = {
    .find = redis_find,
    .begin = redis_begin,
    .change_root = redis_change_root,
    .abandon = redis_abandon,
    .drop = redis_drop,
    .read_heads = read_heads,
    .read_ranges = read_ranges,
    .commit = redis_commit,
    .exchange = redis_exchange,
    .set_bits = redis_set_bits,
    .now = now,
    .close = close_store,
    .read_config = redis_read_config,
};

struct store *redis_store_open(struct redis_client *client, const char *place, const char *name,
                               struct retry *retry) {
    struct redis_store *redis = allocate(1, sizeof *redis);
    redis->client = client;
    keys_init(&redis->keys, name);
    buffer_printf(&redis->description, "filter '%s' in Redis at %s", name, place);
    redis->clock_offset = clock_wall() - clock_steady();
    redis->store = (struct store){&operations, redis->description.data, .retry = retry};
    return &redis->store;
}
