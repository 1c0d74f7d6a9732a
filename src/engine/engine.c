#include "engine/shard.h"

#include "base/memory.h"
#include "engine/claims.h"
#include "engine/wave.h"

#include <stdlib.h>
#include <sys/param.h>

// So that kill -9 repeats about a second of the consumer's work at most.
#define SETTLE_INTERVAL (SECOND / 2)

// Nothing is printed on a lease with less than this to go.
#define LEASE_MARGIN (3 * SECOND)

#define DEFAULT_MEMORY (32 * MIB)

struct engine *engine_open(const struct engine_options *options) {
    struct engine *engine = allocate(1, sizeof *engine);
    *engine = (struct engine){.options = *options,
                              .store = options->store,
                              .settings = &options->store->settings,
                              .keep_limit = DEFAULT_MEMORY,
                              .work_limit = DEFAULT_MEMORY,
                              .earliest_expiry = INT64_MAX};
    engine->shards = allocate(engine->settings->shard_count, sizeof *engine->shards);
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        engine->shards[i].index = i;
    }
    return engine;
}

void engine_close(struct engine *engine) {
    if (!engine) {
        return;
    }
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        struct shard *shard = &engine->shards[i];
        head_free(&shard->head);
        cache_clear(&shard->cache);
        holding_free(&shard->holding);
        attempt_free(&shard->attempt);
    }
    buffer_free(&engine->known_owners);
    candidates_free(&engine->candidates);
    free(engine->shards);
    free(engine);
}

void engine_set_memory(struct engine *engine, size_t keep_limit, size_t work_limit) {
    engine->keep_limit = keep_limit;
    engine->work_limit = work_limit;
    for (uint32_t i = 0; i < engine->settings->shard_count && engine->kept_memory > keep_limit;
         i++) {
        wave_account(engine, &engine->shards[i], false);
    }
}

// Also clears what an operation that failed has left behind.
static void begin(struct engine *engine, enum task task, const struct work *work) {
    engine->operation++;
    engine->task = task;
    engine->work = work;
    engine->is_renewing = engine->is_releasing = engine->is_provisioning = false;
    engine->forbids_upkeep = false;
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        struct shard *shard = &engine->shards[i];
        shard->entry_count = 0;
        shard->must_audit = shard->must_tidy = false;
    }
}

static bool run(struct engine *engine, struct error *error) {
    bool ok = engine_run(engine, error);
    engine->last_settled = clock_steady();
    engine->earliest_expiry = INT64_MAX;
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        const struct holding *holding = &engine->shards[i].holding;
        engine->earliest_expiry =
            MIN(engine->earliest_expiry, holding->id ? holding->expires : INT64_MAX);
    }
    return ok;
}

bool engine_audit(struct engine *engine, struct error *error) {
    begin(engine, TASK_LOOK, NULL);
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        engine->shards[i].must_audit = !engine->options.is_bare;
    }
    return run(engine, error);
}

static bool tidy(struct engine *engine, bool is_provisioning, struct error *error) {
    begin(engine, TASK_CLAIM, NULL);
    engine->is_provisioning = is_provisioning;
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        engine->shards[i].must_tidy = true;
    }
    return run(engine, error);
}

bool engine_provision(struct engine *engine, struct error *error) {
    return is_simplehash(engine) || tidy(engine, true, error);
}

bool engine_tidy(struct engine *engine, struct error *error) {
    return tidy(engine, false, error);
}

bool engine_judge(struct engine *engine, enum task task, const struct work *work,
                  struct error *error) {
    begin(engine, task, work);
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        engine->shards[i].entries = work->entries + i * work->stride;
        engine->shards[i].entry_count = work->counts[i];
    }
    return run(engine, error);
}

void engine_mark_printed(struct engine *engine, uint32_t line) {
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        struct holding *holding = &engine->shards[i].holding;
        holding->printed_count = entries_before(&holding->entries, line);
    }
}

int64_t engine_settle_interval(const struct engine *engine) {
    // A window counts from the settling, and leaves a twentieth of its length for that delay.
    int64_t window = engine->settings->window;
    return window ? MIN(SETTLE_INTERVAL, window / 50) : SETTLE_INTERVAL;
}

bool engine_is_renewal_due(struct engine *engine) {
    return engine->earliest_expiry != INT64_MAX &&
           (clock_steady() - engine->last_settled >= engine_settle_interval(engine) ||
            engine->earliest_expiry - store_now(engine) < LEASE_MARGIN);
}

bool engine_renew(struct engine *engine, const struct work *work, struct error *error) {
    begin(engine, TASK_CLAIM, work);
    engine->is_renewing = true;
    return run(engine, error);
}

static bool release(struct engine *engine, bool forbids_upkeep, struct error *error) {
    begin(engine, TASK_CLAIM, NULL);
    engine->is_releasing = true;
    engine->forbids_upkeep = forbids_upkeep;
    return run(engine, error);
}

bool engine_release(struct engine *engine, struct error *error) {
    if (release(engine, false, error)) {
        return true;
    }
    // A filter that cannot grow can still take note of what was printed.
    if (error->kind == ERROR_NO_ROOM || error->kind == ERROR_FATAL) {
        release(engine, true, &(struct error){0});
    }
    return false;
}

void engine_count_errors(struct engine *engine, uint64_t count) {
    engine->shards[0].unreported_errors += count;
}

const struct head *engine_head(const struct engine *engine, uint32_t shard) {
    return &engine->shards[shard].head;
}
