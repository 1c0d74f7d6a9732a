// The engine's state, for its own files.
#pragma once

#include "base/clock.h"
#include "bloom/candidates.h"
#include "engine/cache.h"
#include "engine/engine.h"

#define LEASE (10 * SECOND)

// This process's claim in one shard.
struct holding {
    uint64_t id;
    uint64_t operation; // the last one that made or settled it
    struct buffer entries;
    struct buffer bit_offsets; // simplehash
    size_t settled_count;
    size_t printed_count;
    int64_t since;
    int64_t expires;
    bool may_be_settled; // by a commit whose outcome is unknown
};

// What a commit means for this process, to be taken up once it is known to have happened.
struct attempt {
    uint64_t id; // 0 if there is none
    uint64_t operation;
    uint64_t reported_errors;
    bool settles;
    bool keeps_rest;
    bool has_judged;
    struct holding claim;
};

// Reads in a row that did not match the head.
struct doubts {
    unsigned count;
    unsigned repeat_count; // the last ones, under one and the same head
    int64_t clock;         // of that head
};

struct shard {
    uint32_t index;
    struct head head;
    uint64_t stamp;
    bool is_fresh;       // the head is good for a step, without another read
    bool is_locked;      // by us
    bool is_last_writer; // as far as we know
    struct cache cache;
    size_t cache_memory;

    const struct entry *entries; // still to be judged
    size_t entry_count;
    bool must_audit;
    bool must_tidy;

    struct holding holding;
    struct attempt attempt;
    uint64_t unreported_errors;

    struct doubts doubts;
};

struct known_owner {
    uint64_t worker;
    enum liveness liveness;
};

struct engine {
    struct engine_options options;
    struct store *store;
    const struct settings *settings;
    struct shard *shards;

    // The operation under way.
    uint64_t operation;
    enum task task;
    const struct work *work;
    bool is_renewing;
    bool is_releasing;
    bool is_provisioning;
    bool forbids_upkeep;

    size_t keep_limit;
    size_t work_limit;
    size_t kept_memory;
    size_t working_memory;

    bool is_frugal;          // the store has run out of room once, so logs stay short
    unsigned caution;        // operations to go until commits are tried without a lock
    int64_t last_settled;    // by the steady clock
    int64_t earliest_expiry; // of our claims, by the store's
    struct buffer known_owners;
    struct candidates candidates;
};

static inline bool engine_writes(const struct engine *engine) {
    return task_writes(engine->task);
}

static inline bool is_simplehash(const struct engine *engine) {
    return engine->settings->scheme == SCHEME_SIMPLEHASH;
}

static inline int64_t store_now(const struct engine *engine) {
    return engine->store->operations->now(engine->store);
}

// rounds.c: works until no shard has anything left to do for the operation.
bool engine_run(struct engine *engine, struct error *error);
