// The life of a filter in Redis: what a name holds, the changes of its root, and the walks over all
// keys that dropping and listing take.
#include "store/redis/parts.h"

#include <bsd/stdlib.h>

#define ROOT_FIELD "bfdedup"
#define PROBED_SHARDS 64 // every filter has at least as many

// KEYS: root, and for a new filter the root of the other scheme. ARGV: the record now ('' for
// none), the new one, and a type that the second key may have. Returns 1 if the root is ours.
// A change of state starts with HDEL, so that a filter can be dropped when memory is full.
static const char root_script[] =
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
    "return type(written) == 'table' and written or 1\n";

static void queue_root_read(struct redis_store *redis, enum scheme scheme) {
    redis_queue(redis, WORDS("HGET", key_of_root(&redis->keys, scheme), ROOT_FIELD));
}

static bool is_no_root(const redisReply *reply) {
    return reply_is(reply, REDIS_REPLY_NIL) || reply_is_error(reply, "WRONGTYPE");
}

static bool take_root(struct redis_store *redis, const redisReply *reply, enum scheme scheme,
                      struct finding *finding, struct error *error) {
    redis->has_root_at_name = scheme == SCHEME_BLOCKED;
    if (!store_decode_root(&redis->store, reply_span(reply), &redis->settings, error)) {
        return false;
    }
    *finding = (struct finding){FOUND_FILTER, .settings = redis->settings};
    redis->has_root = true;
    return redis->settings.scheme == scheme ||
           fail_as(error, ERROR_DAMAGED, "its settings are in the wrong key");
}

// Looks for the keys that the first shards would have, under either scheme.
static bool probe_shards(struct redis_store *redis, uint32_t count, bool *has_remains,
                         struct error *error) {
    struct redis_keys *keys = &redis->keys;
    struct pipeline *pipeline = redis_start(redis);
    struct settings any = {.scheme = SCHEME_SIMPLEHASH, .shard_count = count};
    redis_queue(redis, WORDS("EXISTS", key_of_head(keys, &any, 0)));
    any.scheme = SCHEME_BLOCKED;
    for (uint32_t shard = 0; shard < count; shard++) {
        redis_queue(redis, WORDS("EXISTS", key_of_head(keys, &any, shard)));
        redis_queue(redis, WORDS("EXISTS", key_of_part(keys, &any, shard, PART_FIRST_NUMBERED)));
    }
    bool ok = redis_send(redis, error);
    *has_remains = false;
    for (size_t i = 0; ok && i < pipeline_count(pipeline); i++) {
        *has_remains |= redis_reply(redis, i)->integer > 0;
    }
    return ok;
}

// Roots are read after the search for remains, since a creator writes its root first.
static bool find_elsewhere(struct redis_store *redis, struct finding *finding,
                           struct error *error) {
    bool has_remains;
    if (!probe_shards(redis, PROBED_SHARDS, &has_remains, error)) {
        return false;
    }
    redis_start(redis);
    redis_queue(redis, WORDS("TYPE", redis->keys.name));
    redis_queue(redis, WORDS("STRLEN", redis->keys.name));
    queue_root_read(redis, SCHEME_BLOCKED);
    queue_root_read(redis, SCHEME_SIMPLEHASH);
    if (!redis_send(redis, error) || !redis_expect(redis, 0, REDIS_REPLY_STATUS, error)) {
        return false;
    }
    const char *type = redis_reply(redis, 0)->str;
    const redisReply *size = redis_reply(redis, 1);
    const redisReply *root = redis_reply(redis, 2);
    const redisReply *side_root = redis_reply(redis, 3);
    if (reply_is(root, REDIS_REPLY_STRING)) {
        return take_root(redis, root, SCHEME_BLOCKED, finding, error);
    }
    bool is_string = strcmp(type, "string") == 0;
    if (!is_string && strcmp(type, "none") != 0) {
        return fail(error,
                    "cannot open %s: the key holds a %s that is not a filter; choose another --key",
                    redis->store.description, type);
    }
    if (reply_is(side_root, REDIS_REPLY_STRING)) {
        return take_root(redis, side_root, SCHEME_SIMPLEHASH, finding, error);
    }
    if (is_string && reply_is(size, REDIS_REPLY_INTEGER)) {
        *finding = (struct finding){FOUND_BITMAP, .bitmap_size = (uint64_t)size->integer};
    }
    return !has_remains || fail_as(error, ERROR_DAMAGED, "its root key is missing");
}

// The common case takes one command.
bool redis_find(struct store *store, struct finding *finding, struct error *error) {
    struct redis_store *redis = as_redis(store);
    *finding = (struct finding){.kind = FOUND_NOTHING};
    redis->has_root = redis->has_root_at_name = false;
    redis_start(redis);
    queue_root_read(redis, SCHEME_BLOCKED);
    if (!redis_send(redis, error)) {
        return false;
    }
    if (is_no_root(redis_reply(redis, 0))) {
        return find_elsewhere(redis, finding, error);
    }
    return redis_expect(redis, 0, REDIS_REPLY_STRING, error) &&
           take_root(redis, redis_reply(redis, 0), SCHEME_BLOCKED, finding, error);
}

// A change replaces only the root that this store knows.
bool redis_write_root(struct store *store, const struct settings *to, bool *is_ours,
                      struct error *error) {
    struct redis_store *redis = as_redis(store);
    bool is_change = !root_begins_filter(to);
    struct buffer record = {0};
    struct pipeline *pipeline = redis_start(redis);
    bool is_simplehash = to->scheme == SCHEME_SIMPLEHASH;
    redis_queue_script(redis, root_script, is_change ? 1 : 2,
                       key_of_root(&redis->keys, to->scheme));
    if (is_change) {
        root_encode(&redis->settings, &record);
    } else {
        enum scheme rival = is_simplehash ? SCHEME_BLOCKED : SCHEME_SIMPLEHASH;
        pipeline_text(pipeline, key_of_root(&redis->keys, rival));
    }
    pipeline_bytes(pipeline, buffer_span(&record));
    root_encode(to, &record);
    pipeline_bytes(pipeline, buffer_span(&record));
    pipeline_text(pipeline, is_simplehash && to->state == FILTER_CREATING ? "string" : "none");
    buffer_free(&record);

    bool ok = redis_send(redis, error) && redis_expect(redis, 0, REDIS_REPLY_INTEGER, error);
    *is_ours = ok && redis_reply(redis, 0)->integer == 1;
    if (*is_ours) {
        redis->settings = *to;
        redis->has_root = true;
    }
    return ok;
}

static bool check_root(struct redis_store *redis, size_t index, struct error *error) {
    const redisReply *reply = redis_reply(redis, index);
    if (is_no_root(reply)) {
        store_fail_replaced(&redis->store, error);
        return error_append(error, ". If nobody dropped it, the server has lost keys");
    }
    struct settings settings;
    if (!redis_expect(redis, index, REDIS_REPLY_STRING, error) ||
        !store_decode_root(&redis->store, reply_span(reply), &settings, error)) {
        return false;
    }
    return (settings.id == redis->settings.id && settings.state != FILTER_DROPPING) ||
           store_fail_replaced(&redis->store, error);
}

// A read-only user may be denied TIME, and then goes by this machine's clock.
static void take_time(struct redis_store *redis, const redisReply *reply) {
    if (reply_is_array(reply, 2)) {
        int64_t seconds = strtonum(reply_span(reply->element[0]).data, 1, (int64_t)1 << 36, NULL);
        int64_t time =
            seconds * SECOND + strtonum(reply_span(reply->element[1]).data, 0, SECOND, NULL);
        redis->clock_offset = seconds ? time - clock_steady() : redis->clock_offset;
    }
}

bool redis_send_watched(struct redis_store *redis, struct error *error) {
    size_t first = pipeline_count(&redis->pipeline);
    queue_root_read(redis, redis->settings.scheme);
    pipeline_begin(&redis->pipeline, key_slot(redis->keys.name), WORDS("TIME"));
    if (!redis_send(redis, error)) {
        return false;
    }
    take_time(redis, redis_reply(redis, first + 1));
    return !redis->has_root || check_root(redis, first, error);
}

typedef void key_visitor(void *context, const char *key, const char *owner);

static bool visit_page(const redisReply *reply, key_visitor *visit, void *context) {
    if (!reply_is_array(reply, 2) || !reply_is(reply->element[0], REDIS_REPLY_STRING) ||
        !reply_is_array(reply->element[1], 0)) {
        return false;
    }
    struct buffer owner = {0};
    for (size_t i = 0; i < reply->element[1]->elements; i++) {
        struct span key = reply_span(reply->element[1]->element[i]);
        if (key_owner(key, &owner)) {
            visit(context, key.data, owner.data);
        }
    }
    buffer_free(&owner);
    return true;
}

#define SCAN_WORDS(cursor, pattern) WORDS("SCAN", cursor, "MATCH", pattern, "COUNT", "2000")

// Visits every key that matches and has the form of a filter's, a page of each master at a time.
// The store's pipeline is empty before the first visit, and left to the visitor.
static bool scan(struct redis_store *redis, const char *pattern, key_visitor *visit, void *context,
                 struct error *error) {
    struct pipeline pages = {0};
    // A Cluster that will not tell its slots shows its masters only by redirecting the probes.
    bool ok = probe_shards(redis, MAX_SHARDS, &(bool){false}, error) &&
              redis_queue_for_masters(redis->client, &pages, SCAN_WORDS("0", pattern), error);
    redis_start(redis);
    while (ok && pipeline_count(&pages) > 0) {
        struct pipeline next = {0};
        ok = redis_run(redis->client, &pages, error);
        for (size_t i = 0; ok && i < pipeline_count(&pages); i++) {
            const struct command *page = pipeline_at(&pages, i);
            ok = visit_page(page->reply, visit, context) ||
                 redis_unexpected(redis->client, page, error);
            const char *cursor = ok ? page->reply->element[0]->str : "0";
            if (strcmp(cursor, "0") != 0) {
                pipeline_begin(&next, page->slot, SCAN_WORDS(cursor, pattern));
            }
        }
        pipeline_free(&pages);
        pages = next;
    }
    pipeline_free(&pages);
    return ok;
}

static void queue_deletion(void *context, const char *key, const char *owner) {
    struct redis_store *redis = context;
    if (strcmp(owner, redis->keys.name) == 0 &&
        strcmp(key, key_of_root(&redis->keys, SCHEME_SIMPLEHASH)) != 0) {
        redis_queue(redis, WORDS("DEL", key));
    }
}

static bool send_deletions(struct redis_store *redis, struct error *error) {
    redis->pipeline.needs_replicas = true;
    bool ok = redis_send(redis, error);
    for (size_t i = 0; ok && i < pipeline_count(&redis->pipeline); i++) {
        ok = redis_expect(redis, i, REDIS_REPLY_INTEGER, error);
    }
    return ok;
}

// The root goes last, so that an interrupted drop never looks like a filter or like nothing.
// Passes repeat until one is empty, since a running writer or a moving slot can hide a key.
static bool delete_filter(struct redis_store *redis, bool takes_name, bool *has_dropped,
                          struct error *error) {
    struct buffer pattern = {0};
    keys_pattern(&redis->keys, &pattern);
    bool ok = scan(redis, pattern.data, queue_deletion, redis, error);
    while (ok && pipeline_count(&redis->pipeline) > 0) {
        *has_dropped = true;
        ok =
            send_deletions(redis, error) && scan(redis, pattern.data, queue_deletion, redis, error);
    }
    buffer_free(&pattern);
    if (takes_name) {
        redis_queue(redis, WORDS("DEL", redis->keys.name));
    }
    redis_queue(redis, WORDS("DEL", key_of_root(&redis->keys, SCHEME_SIMPLEHASH)));
    return ok && send_deletions(redis, error);
}

struct clearing {
    struct redis_store *redis;
    uint32_t shard;
};

static void queue_part_deletion(void *context, const char *key, const char *owner) {
    (void)owner;
    const struct clearing *clearing = context;
    struct redis_store *redis = clearing->redis;
    if (key_is_part_of(&redis->keys, &redis->settings, clearing->shard, key)) {
        redis_queue(redis, WORDS("DEL", key));
    }
}

// The head goes last, so that nobody can make the shard anew while its parts are being deleted.
bool redis_clear_shard(struct store *store, uint32_t shard, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct buffer pattern = {0};
    keys_pattern(&redis->keys, &pattern);
    bool ok =
        scan(redis, pattern.data, queue_part_deletion, &(struct clearing){redis, shard}, error);
    buffer_free(&pattern);
    redis_queue(redis, WORDS("DEL", key_of_head(&redis->keys, &redis->settings, shard)));
    return ok && send_deletions(redis, error);
}

static bool mark_dropping(struct redis_store *redis, struct error *error) {
    struct settings dropping = redis->settings;
    dropping.state = FILTER_DROPPING;
    bool is_ours;
    return redis_write_root(&redis->store, &dropping, &is_ours, error) &&
           (is_ours || fail_as(error, ERROR_TRANSIENT, "%s is changing", redis->store.description));
}

bool redis_drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct finding finding;
    if (!redis_find(store, &finding, error)) {
        *has_dropped |= error->kind == ERROR_DAMAGED;
        return error->kind == ERROR_DAMAGED &&
               delete_filter(redis, redis->has_root_at_name || takes_bitmap, has_dropped, error);
    }
    if (finding.kind == FOUND_BITMAP && !takes_bitmap) {
        return fail(error,
                    "cannot drop %s: the key holds a plain string; if that is a bitmap of the "
                    "Python script, add --scheme simplehash",
                    store->description);
    }
    if (finding.kind == FOUND_FILTER && !mark_dropping(redis, error)) {
        return false;
    }
    bool takes_name = finding.kind != FOUND_NOTHING;
    *has_dropped |= takes_name;
    return delete_filter(redis, takes_name, has_dropped, error);
}

void redis_abandon(struct store *store) {
    struct redis_store *redis = as_redis(store);
    // A bitmap that was there before the filter was begun is its owner's.
    bool takes_name =
        redis->settings.scheme == SCHEME_BLOCKED || redis->settings.state == FILTER_IMPORTING;
    struct error ignored;
    if (mark_dropping(redis, &ignored)) {
        delete_filter(redis, takes_name, &(bool){false}, &ignored);
    }
}

// Keeps the names in order, and each once.
static void collect_name(void *context, const char *key, const char *owner) {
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
        ok = scan(as_redis(store), "*:{*}:*", collect_name, names, error);
    } while (retry_again(store->retry, ok, error));
    return ok;
}
