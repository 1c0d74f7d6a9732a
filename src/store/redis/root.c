// The root of a filter in Redis: what a name holds, and the changes of a filter's state.
#include "base/clock.h"
#include "base/memory.h"
#include "redis/topology.h"
#include "store/redis/parts.h"

#include <bsd/stdlib.h>
#include <stdlib.h>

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

// What takes a walk over the key space: dropping a filter, whatever is left of it, and listing.

typedef void key_visitor(void *context, struct span key, const char *owner);

static bool take_page(const redisReply *reply, struct buffer *cursor, key_visitor *visit,
                      void *context) {
    if (!reply_is_array(reply, 2) || !reply_is(reply->element[0], REDIS_REPLY_STRING) ||
        !reply_is_array(reply->element[1], 0)) {
        return false;
    }
    cursor->size = 0;
    buffer_printf(cursor, "%s", reply->element[0]->str);
    struct buffer owner = {0};
    for (size_t i = 0; i < reply->element[1]->elements; i++) {
        const redisReply *key = reply->element[1]->element[i];
        if (reply_is(key, REDIS_REPLY_STRING) && key_owner(reply_span(key), &owner)) {
            visit(context, reply_span(key), owner.data);
        }
    }
    buffer_free(&owner);
    return true;
}

static bool scan_master(struct redis_client *client, uint16_t slot, const char *pattern,
                        key_visitor *visit, void *context, struct error *error) {
    struct buffer cursor = {0};
    buffer_printf(&cursor, "0");
    bool ok;
    do {
        struct pipeline pipeline = {0};
        pipeline_words(&pipeline, slot, "SCAN", cursor.data, "MATCH", pattern, "COUNT", "2000",
                       NULL);
        const struct command *command = pipeline_at(&pipeline, 0);
        ok = redis_run(client, &pipeline, error) &&
             (take_page(command->reply, &cursor, visit, context) ||
              redis_unexpected(client, command, error));
        pipeline_free(&pipeline);
    } while (ok && strcmp(cursor.data, "0") != 0);
    buffer_free(&cursor);
    return ok;
}

// A Cluster that will not tell its slots shows its masters only by redirecting.
static bool meet_masters(struct redis_store *redis, struct error *error) {
    struct pipeline pipeline = {0};
    struct settings any = {.shard_count = MAX_SHARDS};
    for (uint32_t shard = 0; shard < MAX_SHARDS; shard++) {
        pipeline_key(&pipeline, "EXISTS", key_of_head(&redis->keys, &any, shard), 0);
    }
    bool ok = redis_run(redis->client, &pipeline, error);
    pipeline_free(&pipeline);
    return ok;
}

// Visits every key that matches and has the form of a filter's, on every master.
static bool scan(struct redis_client *client, const char *pattern, key_visitor *visit,
                 void *context, struct error *error) {
    struct buffer slots = {0};
    bool ok = redis_list_masters(client, &slots, error);
    for (size_t i = 0; ok && i < slots.size / sizeof(uint16_t); i++) {
        ok = scan_master(client, ((uint16_t *)slots.data)[i], pattern, visit, context, error);
    }
    buffer_free(&slots);
    return ok;
}

struct sweep {
    const char *name;
    const char *spared; // the side root, which goes last
    struct pipeline deletions;
};

static void queue_deletion(struct pipeline *deletions, struct span key) {
    deletions->needs_replicas = true;
    pipeline_key(deletions, "DEL", (struct redis_key){key, cluster_slot(key)}, 0);
}

static void sweep_key(void *context, struct span key, const char *owner) {
    struct sweep *sweep = context;
    if (strcmp(owner, sweep->name) == 0 && !span_equal(key, span_of(sweep->spared))) {
        queue_deletion(&sweep->deletions, key);
    }
}

// Runs the deletions, and empties the pipeline.
static bool delete_keys(struct redis_store *redis, struct pipeline *deletions,
                        struct error *error) {
    bool ok = redis_run(redis->client, deletions, error);
    for (size_t i = 0; ok && i < pipeline_count(deletions); i++) {
        ok = reply_is(pipeline_at(deletions, i)->reply, REDIS_REPLY_INTEGER) ||
             redis_unexpected(redis->client, pipeline_at(deletions, i), error);
    }
    pipeline_free(deletions);
    return ok;
}

// The root goes last, so that an interrupted drop never looks like a filter or like nothing.
// Passes repeat until one is empty, since a running writer or a moving slot can hide a key.
static bool delete_filter(struct redis_store *redis, bool takes_name, bool *has_dropped,
                          struct error *error) {
    struct span side_root = key_of_root(&redis->keys, SCHEME_SIMPLEHASH).text;
    char *spared = copy_text(side_root.data, side_root.size);
    struct sweep sweep = {.name = redis->keys.name, .spared = spared};
    bool ok = meet_masters(redis, error);
    while (ok && (ok = scan(redis->client, keys_pattern(&redis->keys), sweep_key, &sweep, error)) &&
           pipeline_count(&sweep.deletions) > 0 &&
           (ok = delete_keys(redis, &sweep.deletions, error))) {
        *has_dropped = true;
    }
    if (ok) {
        if (takes_name) {
            queue_deletion(&sweep.deletions, span_of(sweep.name));
        }
        queue_deletion(&sweep.deletions, span_of(spared));
        ok = delete_keys(redis, &sweep.deletions, error);
    }
    pipeline_free(&sweep.deletions);
    free(spared);
    return ok;
}

// Whether the name of a damaged filter is the filter's to delete.
static bool owns_name(struct redis_store *redis, bool takes_bitmap, bool *is_owned,
                      struct error *error) {
    struct pipeline pipeline = {0};
    pipeline_key(&pipeline, "TYPE", key_of_name(&redis->keys), 0);
    bool ok = redis_run(redis->client, &pipeline, error);
    const redisReply *type = pipeline_at(&pipeline, 0)->reply;
    *is_owned = ok && reply_is(type, REDIS_REPLY_STATUS) &&
                (strcmp(type->str, "hash") == 0 || (takes_bitmap && !strcmp(type->str, "string")));
    pipeline_free(&pipeline);
    return ok;
}

static bool mark_dropping(struct redis_store *redis, bool *is_ours, struct error *error) {
    struct settings dropping = redis->settings;
    dropping.state = FILTER_DROPPING;
    return redis_change_root(&redis->store, &dropping, is_ours, error);
}

bool redis_drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct finding finding;
    bool takes_name = false;
    if (!redis_find(store, &finding, error)) {
        if (error->kind != ERROR_DAMAGED || !owns_name(redis, takes_bitmap, &takes_name, error)) {
            return false;
        }
        *has_dropped = true;
    } else if (finding.kind == FOUND_FILTER) {
        if (!mark_dropping(redis, &takes_name, error)) {
            return false;
        }
        if (!takes_name) {
            return fail_as(error, ERROR_TRANSIENT, "%s is changing", store->description);
        }
    } else if (finding.kind == FOUND_BITMAP) {
        if (!takes_bitmap) {
            return fail(error,
                        "cannot drop %s: the key holds a plain string; if that is a bitmap of the "
                        "Python script, add --scheme simplehash",
                        store->description);
        }
        takes_name = true;
    }
    *has_dropped |= takes_name;
    return delete_filter(redis, takes_name, has_dropped, error);
}

void redis_abandon(struct store *store) {
    struct redis_store *redis = as_redis(store);
    // A bitmap that was there before the filter was begun is its owner's.
    bool takes_name =
        redis->settings.scheme == SCHEME_BLOCKED || redis->settings.state == FILTER_IMPORTING;
    bool is_ours;
    struct error ignored;
    if (mark_dropping(redis, &is_ours, &ignored) && is_ours) {
        delete_filter(redis, takes_name, &(bool){false}, &ignored);
    }
}

static void collect_name(void *context, struct span key, const char *owner) {
    (void)key;
    struct buffer *names = context;
    size_t at = 0;
    while (at < names->size && strcmp(names->data + at, owner) < 0) {
        at += strlen(names->data + at) + 1;
    }
    if (at == names->size || strcmp(names->data + at, owner) != 0) {
        size_t size = strlen(owner) + 1;
        buffer_extend(names, size);
        memmove(names->data + at + size, names->data + at, names->size - size - at);
        memcpy(names->data + at, owner, size);
    }
}

bool redis_store_list(struct store *store, struct buffer *names, struct error *error) {
    bool ok;
    do {
        ok = meet_masters(as_redis(store), error) &&
             scan(as_redis(store)->client, ANY_FILTER_PATTERN, collect_name, names, error);
    } while (retry_again(store->retry, ok, error));
    return ok;
}
