// Opens a Redis store, and reads from it.
#include "store/redis_parts.h"

#include "base/clock.h"
#include "base/codec.h"
#include "base/memory.h"

#include <stdlib.h>
#include <sys/param.h>

#define READ_PIECE_SIZE MIB

// KEYS: head. ARGV: holder, new stamp, milliseconds. Returns the head, nil, or 0 if it is busy.
// The new stamp fences off commits that are still on their way, our own from a lost connection
// too. HDEL goes first because a script that has written may go on when memory is full.
static const char lock_script[] =
    "local held = redis.pcall('HMGET', KEYS[1], 'head', 'holder', 'until')\n"
    "if held.err then return held end\n"
    "if not held[1] then return nil end\n"
    "local time = redis.call('TIME')\n"
    "local now = time[1] * 1000 + math.floor(time[2] / 1000)\n"
    "local left = (tonumber(held[3]) or 0) - now\n"
    "if held[2] and held[2] ~= ARGV[1] and left > 0 and left < 10000 then return 0 end\n"
    "local first = redis.pcall('HDEL', KEYS[1], 'holder')\n"
    "if type(first) == 'table' then return first end\n"
    "redis.call('HSET', KEYS[1], 'stamp', ARGV[2], 'holder', ARGV[1], 'until', now + ARGV[3])\n"
    "return held[1]\n";

static void queue_head_read(struct redis_store *redis, struct pipeline *pipeline,
                            struct head_read *read, int64_t lock_time) {
    struct redis_key key = key_of_head(&redis->keys, redis->store.settings.scheme, read->shard);
    if (lock_time == 0) {
        pipeline_key(pipeline, "HMGET", key, 2);
        pipeline_text(pipeline, "head");
        pipeline_text(pipeline, "stamp");
        return;
    }
    read->stamp = random_id();
    pipeline_script(pipeline, lock_script, key.slot, 1, 3);
    pipeline_bytes(pipeline, key.text);
    pipeline_number(pipeline, redis->holder);
    pipeline_number(pipeline, read->stamp);
    pipeline_number(pipeline, (uint64_t)(lock_time / MILLISECOND));
}

static bool take_head(struct redis_store *redis, const struct command *command,
                      struct head_read *read, bool is_locking, struct error *error) {
    const redisReply *head = command->reply;
    if (!is_locking && reply_is_array(head, 2)) {
        const redisReply *stamp = head->element[1];
        read->stamp = reply_is(stamp, REDIS_REPLY_STRING) ? strtoull(stamp->str, NULL, 10) : 0;
        head = head->element[0];
    }
    if (reply_is(head, REDIS_REPLY_STRING)) {
        read->status = HEAD_FOUND;
        read->record.size = 0;
        buffer_append(&read->record, head->str, head->len);
    } else if (reply_is(head, REDIS_REPLY_NIL) || reply_is_error(head, "WRONGTYPE")) {
        read->status = HEAD_MISSING;
    } else if (is_locking && reply_is(head, REDIS_REPLY_INTEGER)) {
        read->status = HEAD_BUSY;
    } else {
        return redis_unexpected(redis->client, command, error);
    }
    return true;
}

static bool read_heads(struct store *store, struct head_read *reads, size_t count,
                       int64_t lock_time, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline pipeline = {0};
    for (size_t i = 0; i < count; i++) {
        queue_head_read(redis, &pipeline, &reads[i], lock_time);
    }
    // Replicas need not acknowledge a lock: the commit that follows is waited for.
    pipeline.needs_replicas = false;
    bool ok = redis_run_watched(redis, &pipeline, error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = take_head(redis, pipeline_at(&pipeline, i), &reads[i], lock_time > 0, error);
    }
    pipeline_free(&pipeline);
    return ok;
}

static void queue_range_reads(struct redis_store *redis, struct pipeline *pipeline,
                              const struct range_read *reads, size_t count) {
    struct redis_key key = {0};
    for (const struct range_read *read = reads; read < reads + count; read++) {
        if (read == reads || read->shard != read[-1].shard || read->part != read[-1].part) {
            key = key_of_part(&redis->keys, redis->store.settings.scheme, read->shard, read->part);
        }
        for (size_t done = 0; done < read->size; done += READ_PIECE_SIZE) {
            size_t size = MIN(read->size - done, READ_PIECE_SIZE);
            pipeline_key(pipeline, "GETRANGE", key, 2);
            pipeline_number(pipeline, read->offset + done);
            pipeline_number(pipeline, read->offset + done + size - 1);
            pipeline_sink(pipeline, read->data + done, size);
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
            ok = !command->reply || reply_is_error(command->reply, "WRONGTYPE") ||
                 redis_unexpected(redis->client, command, error);
        }
    }
    pipeline_free(&pipeline);
    return ok;
}

static int64_t now(struct store *store) {
    return clock_steady() + as_redis(store)->clock_offset;
}

// Persistence is the server's job.
static bool flush(struct store *store, struct error *error) {
    (void)store;
    (void)error;
    return true;
}

static void close_store(struct store *store) {
    keys_free(&as_redis(store)->keys);
    buffer_free(&as_redis(store)->description);
    free(store);
}

static const struct store_operations operations = {
    .find = redis_find,
    .begin = redis_begin,
    .publish = redis_publish,
    .abandon = redis_abandon,
    .drop = redis_drop,
    .read_heads = read_heads,
    .read_ranges = read_ranges,
    .commit = redis_commit,
    .now = now,
    .survey = redis_survey,
    .flush = flush,
    .close = close_store,
};

struct store *redis_store_open(struct redis_client *client, const char *place, const char *name) {
    struct redis_store *redis = allocate(1, sizeof *redis);
    redis->client = client;
    keys_init(&redis->keys, name);
    buffer_printf(&redis->description, "filter '%s' in Redis at %s", name, place);
    redis->holder = random_id();
    redis->clock_offset = clock_wall() - clock_steady();
    redis->store.operations = &operations;
    redis->store.description = redis->description.data;
    return &redis->store;
}
