// What the files of the Redis store share.
#pragma once

#include "store/redis_keys.h"
#include "store/redis_store.h"

#define ROOT_FIELD "bfdedup"

// A value this large goes in pieces, so that no request is refused and no command takes long.
#define PIECE_SIZE (8 * MIB)

struct redis_store {
    struct store store;
    struct redis_client *client;
    struct redis_keys keys;
    struct buffer description;
    bool has_root;        // so its loss in mid-run is damage
    uint64_t holder;      // our name on locks
    int64_t clock_offset; // the server's time less the steady clock
    bool avoids_staging;  // for one round, after a staged value went astray
};

static inline struct redis_store *as_redis(struct store *store) {
    return (struct redis_store *)store;
}

static inline void pipeline_key(struct pipeline *pipeline, const char *name, struct redis_key key,
                                size_t more_arguments) {
    pipeline_begin(pipeline, key.slot, name, more_arguments + 1);
    pipeline_bytes(pipeline, key.text);
}

// EVAL rather than EVALSHA: it costs microseconds, and no cache can be lost or ASKING used up.
static inline void pipeline_script(struct pipeline *pipeline, const char *script, uint16_t slot,
                                   size_t key_count, size_t argument_count) {
    pipeline->needs_replicas = true;
    pipeline_begin(pipeline, slot, "EVAL", 2 + key_count + argument_count);
    pipeline_text(pipeline, script);
    pipeline_number(pipeline, key_count);
}

// redis_root.c
bool redis_find(struct store *store, struct finding *finding, struct error *error);
bool redis_begin(struct store *store, bool *is_ours, struct error *error);
bool redis_publish(struct store *store, bool *is_ours, struct error *error);
bool redis_change_state(struct redis_store *redis, enum filter_state state, bool *is_ours,
                        struct error *error);
// Runs the pipeline, and on the same trip reads the server's time and checks the root.
bool redis_run_watched(struct redis_store *redis, struct pipeline *pipeline, struct error *error);

// redis_scan.c
bool redis_abandon(struct store *store, struct error *error);
bool redis_drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error);

// redis_commit.c
bool redis_commit(struct store *store, struct commit *commits, size_t count, struct error *error);

// redis_survey.c
bool redis_survey(struct store *store, struct survey *survey, struct error *error);
