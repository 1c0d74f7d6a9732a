// The root of a filter in Redis: what a name holds, and the changes of a filter's state.
#include "store/redis/parts.h"

#include "base/clock.h"

#include <bsd/stdlib.h>

#define PROBED_SHARDS 64 // every filter has at least as many

// KEYS: root, and for a new filter the root of the other scheme. ARGV: the record now ('' for
// none), the new one, and a type that the second key may have. Returns 1 if the root is ours.
// A change of state starts with HDEL, so that a filter can be dropped when memory is full.
static const struct script root_script = {
    "local root = redis.pcall('HGET', KEYS[1], '" ROOT_FIELD "')\n"
    "if root == ARGV[2] then redis.pcall('HDEL', KEYS[1], '')\n"
    "elseif ARGV[1] == '' then\n"
    "  local rival = redis.call('TYPE', KEYS[2]).ok\n"
    "  if redis.call('EXISTS', KEYS[1]) == 1 or rival ~= 'none' and rival ~= ARGV[3] then\n"
    "    return 0\n"
    "  end\n"
    "elseif root ~= ARGV[1] then return 0\n"
    "else redis.pcall('HDEL', KEYS[1], '') end\n"
    "local written = redis.pcall('HSET', KEYS[1], '" ROOT_FIELD "', ARGV[2])\n"
    "return type(written) == 'table' and written or 1\n"};

static void queue_root_read(struct redis_store *redis, struct pipeline *pipeline,
                            enum scheme scheme) {
    pipeline_key(pipeline, "HGET", key_of_root(&redis->keys, scheme), 1);
    pipeline_text(pipeline, ROOT_FIELD);
}

static bool take_root(struct redis_store *redis, const redisReply *reply, enum scheme scheme,
                      struct finding *finding, struct error *error) {
    if (!store_decode_root(&redis->store, reply_span(reply), &redis->settings, error)) {
        return false;
    }
    finding->settings = redis->settings;
    finding->kind = FOUND_FILTER;
    redis->has_root = true;
    return redis->settings.scheme == scheme ||
           fail_as(error, ERROR_DAMAGED, "its settings are in the wrong key");
}

// The common case, in one command. Leaves the finding alone if the name holds no root.
static bool find_at_name(struct redis_store *redis, struct finding *finding, struct error *error) {
    struct pipeline pipeline = {0};
    queue_root_read(redis, &pipeline, SCHEME_BLOCKED);
    bool ok = redis_run(redis->client, &pipeline, error);
    const struct command *command = pipeline_at(&pipeline, 0);
    if (ok && reply_is(command->reply, REDIS_REPLY_STRING)) {
        ok = take_root(redis, command->reply, SCHEME_BLOCKED, finding, error);
    } else if (ok && !reply_is(command->reply, REDIS_REPLY_NIL) &&
               !reply_is_error(command->reply, "WRONGTYPE")) {
        ok = redis_unexpected(redis->client, command, error);
    }
    pipeline_free(&pipeline);
    return ok;
}

static bool look_for_remains(struct redis_store *redis, bool *has_remains, struct error *error) {
    struct redis_keys *keys = &redis->keys;
    struct pipeline pipeline = {0};
    struct settings any = {.scheme = SCHEME_SIMPLEHASH, .shard_count = PROBED_SHARDS};
    pipeline_key(&pipeline, "EXISTS", key_of_head(keys, &any, 0), 0);
    any.scheme = SCHEME_BLOCKED;
    for (uint32_t shard = 0; shard < PROBED_SHARDS; shard++) {
        pipeline_key(&pipeline, "EXISTS", key_of_head(keys, &any, shard), 0);
        pipeline_key(&pipeline, "EXISTS", key_of_part(keys, &any, shard, PART_FIRST_LAYER), 0);
    }
    bool ok = redis_run(redis->client, &pipeline, error);
    *has_remains = false;
    for (size_t i = 0; ok && i < pipeline_count(&pipeline); i++) {
        const redisReply *reply = pipeline_at(&pipeline, i)->reply;
        *has_remains |= reply_is(reply, REDIS_REPLY_INTEGER) && reply->integer > 0;
    }
    pipeline_free(&pipeline);
    return ok;
}

enum {
    ASK_TYPE,
    ASK_SIZE,
    ASK_ROOT,
    ASK_SIDE_ROOT
};

static bool examine_name(struct redis_store *redis, const struct pipeline *answers,
                         bool has_remains, struct finding *finding, struct error *error) {
    const redisReply *type = pipeline_at(answers, ASK_TYPE)->reply;
    const redisReply *size = pipeline_at(answers, ASK_SIZE)->reply;
    const redisReply *root = pipeline_at(answers, ASK_ROOT)->reply;
    const redisReply *side_root = pipeline_at(answers, ASK_SIDE_ROOT)->reply;
    if (reply_is(root, REDIS_REPLY_STRING)) {
        return take_root(redis, root, SCHEME_BLOCKED, finding, error);
    }
    if (!reply_is(type, REDIS_REPLY_STATUS)) {
        return redis_unexpected(redis->client, pipeline_at(answers, ASK_TYPE), error);
    }
    bool is_string = strcmp(type->str, "string") == 0;
    if (!is_string && strcmp(type->str, "none") != 0) {
        return fail(error,
                    "cannot open %s: the key holds a %s that is not a filter; choose another --key",
                    redis->store.description, type->str);
    }
    if (reply_is(side_root, REDIS_REPLY_STRING)) {
        return take_root(redis, side_root, SCHEME_SIMPLEHASH, finding, error);
    }
    if (has_remains) {
        return fail_as(error, ERROR_DAMAGED, "its root key is missing");
    }
    if (is_string && reply_is(size, REDIS_REPLY_INTEGER)) {
        *finding = (struct finding){FOUND_BITMAP, .bitmap_size = (uint64_t)size->integer};
    }
    return true;
}

// Roots are read after the search for remains, since a creator writes its root first.
static bool find_elsewhere(struct redis_store *redis, struct finding *finding,
                           struct error *error) {
    bool has_remains;
    if (!look_for_remains(redis, &has_remains, error)) {
        return false;
    }
    struct pipeline pipeline = {0};
    pipeline_key(&pipeline, "TYPE", key_of_name(&redis->keys), 0);
    pipeline_key(&pipeline, "STRLEN", key_of_name(&redis->keys), 0);
    queue_root_read(redis, &pipeline, SCHEME_BLOCKED);
    queue_root_read(redis, &pipeline, SCHEME_SIMPLEHASH);
    bool ok = redis_run(redis->client, &pipeline, error) &&
              examine_name(redis, &pipeline, has_remains, finding, error);
    pipeline_free(&pipeline);
    return ok;
}

bool redis_find(struct store *store, struct finding *finding, struct error *error) {
    struct redis_store *redis = as_redis(store);
    *finding = (struct finding){.kind = FOUND_NOTHING};
    redis->has_root = false;
    return find_at_name(redis, finding, error) &&
           (finding->kind == FOUND_FILTER || find_elsewhere(redis, finding, error));
}

// `from` is NULL for a new filter.
static bool swap_root(struct redis_store *redis, const struct settings *from,
                      const struct settings *to, bool *is_ours, struct error *error) {
    struct buffer record = {0};
    struct pipeline pipeline = {.needs_replicas = true};
    bool is_simplehash = to->scheme == SCHEME_SIMPLEHASH;
    pipeline_eval(&pipeline, &root_script, key_of_name(&redis->keys).slot, from ? 1 : 2, 3);
    pipeline_bytes(&pipeline, key_of_root(&redis->keys, to->scheme).text);
    if (from) {
        root_encode(from, &record);
    } else {
        enum scheme rival = is_simplehash ? SCHEME_BLOCKED : SCHEME_SIMPLEHASH;
        pipeline_bytes(&pipeline, key_of_root(&redis->keys, rival).text);
    }
    pipeline_bytes(&pipeline, buffer_span(&record));
    root_encode(to, &record);
    pipeline_bytes(&pipeline, buffer_span(&record));
    pipeline_text(&pipeline, is_simplehash && to->state == FILTER_CREATING ? "string" : "none");

    const struct command *command = pipeline_at(&pipeline, 0);
    bool ok = redis_run(redis->client, &pipeline, error) &&
              (reply_is(command->reply, REDIS_REPLY_INTEGER) ||
               redis_unexpected(redis->client, command, error));
    *is_ours = ok && command->reply->integer == 1;
    if (*is_ours) {
        redis->settings = *to;
        redis->has_root = true;
    }
    pipeline_free(&pipeline);
    buffer_free(&record);
    return ok;
}

bool redis_begin(struct store *store, const struct settings *settings, bool *is_ours,
                 struct error *error) {
    return swap_root(as_redis(store), NULL, settings, is_ours, error);
}

bool redis_change_root(struct store *store, const struct settings *settings, bool *is_ours,
                       struct error *error) {
    struct settings present = as_redis(store)->settings;
    return swap_root(as_redis(store), &present, settings, is_ours, error);
}

static bool check_root(struct redis_store *redis, const struct command *command,
                       struct error *error) {
    const redisReply *reply = command->reply;
    if (reply_is(reply, REDIS_REPLY_NIL) || reply_is_error(reply, "WRONGTYPE")) {
        return fail_as(error, ERROR_DAMAGED, "its root key has vanished during this run");
    }
    if (!reply_is(reply, REDIS_REPLY_STRING)) {
        return redis_unexpected(redis->client, command, error);
    }
    struct settings settings;
    if (!store_decode_root(&redis->store, reply_span(reply), &settings, error)) {
        return false;
    }
    return (settings.id == redis->settings.id && settings.state != FILTER_DROPPING) ||
           fail_as(error, ERROR_DAMAGED, "it was dropped or replaced during this run");
}

// A read-only user may be denied TIME, and then goes by this machine's clock.
static void take_time(struct redis_store *redis, const redisReply *reply) {
    if (reply_is_array(reply, 2) && reply_is(reply->element[0], REDIS_REPLY_STRING) &&
        reply_is(reply->element[1], REDIS_REPLY_STRING)) {
        int64_t seconds = strtonum(reply->element[0]->str, 1, (int64_t)1 << 36, NULL);
        int64_t time = seconds * SECOND + strtonum(reply->element[1]->str, 0, SECOND, NULL);
        redis->clock_offset = seconds ? time - clock_steady() : redis->clock_offset;
    }
}

bool redis_run_watched(struct redis_store *redis, struct pipeline *pipeline, struct error *error) {
    size_t first = pipeline_count(pipeline);
    queue_root_read(redis, pipeline, redis->settings.scheme);
    pipeline_begin(pipeline, key_of_name(&redis->keys).slot, "TIME", 0);
    if (!redis_run(redis->client, pipeline, error)) {
        return false;
    }
    take_time(redis, pipeline_at(pipeline, first + 1)->reply);
    return !redis->has_root || check_root(redis, pipeline_at(pipeline, first), error);
}
