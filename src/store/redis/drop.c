// What takes a walk over the key space: dropping a filter, whatever is left of it, and listing.
#include "store/redis/parts.h"

#include "base/memory.h"
#include "redis/cluster.h"

#include <stdlib.h>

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
