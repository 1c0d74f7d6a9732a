// What the files of the Redis store share: the names of its keys, and one pipeline. Each uses
// only those that come before it here, and store.c uses all.
#pragma once

#include "redis/client.h"
#include "store/store.h"

// The root lies under the filter's name itself. All other keys are PREFIX:{TAG}:SUFFIX, where the
// prefix is the name with braces and percent signs escaped. A key lasts until the next is made.
struct redis_keys {
    const char *name;
    struct buffer text; // the prefix, and the rest of the last key; free it
    size_t prefix_size;
    uint32_t side_tag; // one with the slot of the name itself, once that has been needed
};

void keys_init(struct redis_keys *keys, const char *name);

// Where the name is a bitmap, the root and the one shard stand beside it.
const char *key_of_root(struct redis_keys *keys, enum scheme scheme);

// Only the scheme and the shard count matter in the settings, and for the journal the id.
const char *key_of_head(struct redis_keys *keys, const struct settings *settings, uint32_t shard);
const char *key_of_part(struct redis_keys *keys, const struct settings *settings, uint32_t shard,
                        uint32_t part);

// Where a part's next value waits for its commit.
const char *key_of_stage(struct redis_keys *keys, const struct settings *settings, uint32_t shard,
                         uint64_t number);

// Makes a SCAN pattern for this filter's keys. It can match others too.
void keys_pattern(const struct redis_keys *keys, struct buffer *pattern);

// Whether a key of this filter holds one of the shard's parts.
bool key_is_part_of(struct redis_keys *keys, const struct settings *settings, uint32_t shard,
                    const char *key);

// If the key has the form of a filter's, puts the filter's name in `name`, with a NUL after it.
bool key_owner(struct span key, struct buffer *name);

// Lua copies and hashes every argument, at a tenth of the speed of SET. So a value of this size
// does not go through a script.
#define MIN_UNSCRIPTED_SIZE (16 * KIB)

// A server that is out of memory refuses only a script's first write, and never an HDEL. So that
// goes first where a script must get through; an error of its own, such as READONLY, ends it.
#define LUA_PASS_FULL_MEMORY(hash)                                                                 \
    "local passed = redis.pcall('HDEL', " hash ", '')\n"                                           \
    "if type(passed) == 'table' then return passed end\n"

struct redis_store {
    struct store store;
    struct redis_client *client;
    struct redis_keys keys;
    struct buffer description;
    struct pipeline pipeline;
    struct settings settings;  // as in the root
    bool has_root;             // so its loss in mid-run is an error
    bool has_root_at_name;     // even a damaged one; so the name is no bitmap of the user's
    int64_t clock_offset;      // the server's time less the steady clock
    bool avoids_staging;       // after a staged value went astray
    size_t unpaced_size;       // written since replicas were last waited for
    struct buffer stored_tail; // what the last exchange read of its segment
};

static inline struct redis_store *as_redis(struct store *store) {
    return (struct redis_store *)store;
}

static inline const redisReply *redis_reply(const struct redis_store *redis, size_t index) {
    return pipeline_at(&redis->pipeline, index)->reply;
}

// trip.c: empties the store's pipeline for the next trip, and returns it.
struct pipeline *redis_start(struct redis_store *redis);
// Each starts a command, whose key is the second of the WORDS(), or the script's first.
void redis_queue(struct redis_store *redis, const char *const *words);
void redis_queue_script(struct redis_store *redis, const char *script, size_t key_count,
                        const char *first_key);
void redis_queue_range(struct redis_store *redis, const char *key, size_t offset, size_t size,
                       char *sink);
bool redis_send(struct redis_store *redis, struct error *error);
// Fails with the server's refusal, unless the reply to that command has this type.
bool redis_expect(const struct redis_store *redis, size_t index, int type, struct error *error);
// Sends, and checks the reads into sinks. A key of the wrong type reads as a missing one.
bool redis_send_reads(struct redis_store *redis, struct error *error);
// Counts bytes that were written, and now and then lets the replicas catch up with them.
void redis_pace(struct redis_store *redis, size_t size);

// root.c
__typeof__(store_find) redis_find;
__typeof__(store_write_root) redis_write_root;
__typeof__(store_abandon) redis_abandon;
__typeof__(store_drop) redis_drop;
__typeof__(store_clear_shard) redis_clear_shard;
// Sends, and on the same trip reads the server's time and checks the root.
bool redis_send_watched(struct redis_store *redis, struct error *error);

// commit.c and journal.c
__typeof__(store_commit) redis_commit;
__typeof__(store_set_bits) redis_set_bits;
__typeof__(store_exchange) redis_exchange;
