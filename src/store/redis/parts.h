// What the files of the Redis store share.
#pragma once

#include "store/redis/keys.h"
#include "store/redis/store.h"

#define ROOT_FIELD "bfdedup"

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
    struct settings settings;  // as in the root
    bool has_root;             // so its loss in mid-run is damage
    int64_t clock_offset;      // the server's time less the steady clock
    bool avoids_staging;       // after a staged value went astray
    size_t unpaced_size;       // written since replicas were last waited for
    struct pipeline pipeline;  // for exchanges, which are many and small
    struct buffer stored_tail; // what the last one read of its segment
};

static inline struct redis_store *as_redis(struct store *store) {
    return (struct redis_store *)store;
}

static inline void pipeline_key(struct pipeline *pipeline, const char *name, struct redis_key key,
                                size_t more_arguments) {
    pipeline_begin(pipeline, key.slot, name, more_arguments + 1);
    pipeline_bytes(pipeline, key.text);
}

// store.c: queues a GETRANGE of `size` bytes into `sink`; and checks its reply.
void redis_queue_range(struct pipeline *pipeline, struct redis_key key, size_t offset, size_t size,
                       char *sink);
bool redis_check_range(struct redis_store *redis, const struct command *command,
                       struct error *error);

// root.c
__typeof__(store_find) redis_find;
__typeof__(store_begin) redis_begin;
__typeof__(store_change_root) redis_change_root;
// Runs the pipeline, and on the same trip reads the server's time and checks the root.
bool redis_run_watched(struct redis_store *redis, struct pipeline *pipeline, struct error *error);

// drop.c
__typeof__(store_abandon) redis_abandon;
__typeof__(store_drop) redis_drop;

// commit.c
__typeof__(store_commit) redis_commit;

// journal.c
__typeof__(store_exchange) redis_exchange;

// bitmap.c
__typeof__(store_set_bits) redis_set_bits;

// config.c
__typeof__(store_read_config) redis_read_config;
// Counts bytes that were written, and now and then lets the replicas catch up with them.
void redis_pace(struct redis_store *redis, size_t size);
