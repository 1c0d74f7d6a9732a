// Drives an operation: each round gets heads for the shards that have work, and steps them.
#include "engine/shard.h"

#include "base/memory.h"
#include "engine/upkeep.h"
#include "engine/wave.h"

#include <bsd/stdlib.h>
#include <sys/param.h>

#define LOCK_TIME (2 * SECOND)
#define MAX_LOCK_DOUBLINGS 2
#define FIRST_LOCK_PAUSE 500
#define LONGEST_LOCK_PAUSE (16 * MILLISECOND)

// A lone writer commits on the head that it wrote last, without reading or locking it. After any
// sign of another writer, this many operations take the locks.
#define CAUTIOUS_OPERATIONS 8

struct round {
    struct shard **shards;
    size_t count;
    unsigned conflict_count; // rounds in a row in which a lock did not last
    int64_t pause;
};

static bool has_work(const struct engine *engine, struct shard *shard) {
    shard->must_tidy = shard->must_tidy && upkeep_is_untidy(engine, &shard->head);
    return shard->entry_count > 0 || shard->must_audit || shard->must_tidy || shard->is_locked ||
           shard->attempt.id != 0 || (engine->is_releasing && shard->unreported_errors > 0) ||
           (shard->holding.id != 0 && shard->holding.operation != engine->operation);
}

static void list_shards(struct engine *engine, struct round *round) {
    round->count = 0;
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        struct shard *shard = &engine->shards[i];
        if (has_work(engine, shard)) {
            shard->is_fresh = engine->options.is_bare ||
                              (engine_writes(engine) && shard->is_last_writer && !engine->caution);
            round->shards[round->count++] = shard;
        }
    }
}

static bool take_head(struct engine *engine, const struct head_read *read, struct error *error) {
    struct shard *shard = &engine->shards[read->shard];
    if (read->status == HEAD_MISSING) {
        return fail_as(error, ERROR_DAMAGED, "the head of shard %u is missing", read->shard);
    }
    uint64_t last_known = shard->head.last_commit;
    if (read->status == HEAD_FOUND) {
        if (!head_decode(buffer_span(&read->record), engine->settings, read->shard, &shard->head,
                         error)) {
            return false;
        }
        shard->stamp = read->stamp;
    }
    shard->is_fresh = read->status == HEAD_FOUND;
    shard->is_locked = shard->is_fresh && engine_writes(engine);
    shard->is_last_writer = false;
    if (engine_writes(engine) && (!shard->is_fresh || shard->head.last_commit != last_known)) {
        engine->caution = CAUTIOUS_OPERATIONS;
    }
    return true;
}

static bool read_heads(struct engine *engine, const struct round *round, struct error *error) {
    struct head_read *reads = allocate(round->count, sizeof *reads);
    size_t count = 0;
    for (size_t i = 0; i < round->count; i++) {
        if (!round->shards[i]->is_fresh) {
            reads[count++].shard = round->shards[i]->index;
        }
    }
    // A slow link may need longer than a lock lasts.
    int64_t lock_time =
        engine_writes(engine) ? LOCK_TIME << MIN(round->conflict_count, MAX_LOCK_DOUBLINGS) : 0;
    bool ok = count == 0 ||
              engine->store->operations->read_heads(engine->store, reads, count, lock_time, error);
    for (size_t i = 0; i < count; i++) {
        ok = ok && take_head(engine, &reads[i], error);
        buffer_free(&reads[i].record);
    }
    free(reads);
    return ok;
}

static bool wait_for_locks(struct engine *engine, struct round *round, struct error *error) {
    struct retry *retry = engine->options.retry;
    round->pause = MIN(MAX(2 * round->pause, FIRST_LOCK_PAUSE), LONGEST_LOCK_PAUSE);
    clock_pause(round->pause / 2 + arc4random_uniform((uint32_t)round->pause));
    retry->observer.tick(retry->observer.context);
    return retry_check_signals(retry, error);
}

static bool run_round(struct engine *engine, struct round *round, struct error *error) {
    // While all is locked, one shard tells as much as many, and leaves the store to the holder.
    if (round->pause > 0) {
        round->shards[0] = round->shards[arc4random_uniform((uint32_t)round->count)];
        round->count = 1;
    }
    if (!read_heads(engine, round, error)) {
        return false;
    }
    size_t count = 0;
    bool has_locks = false;
    for (size_t i = 0; i < round->count; i++) {
        if (round->shards[i]->is_fresh) {
            has_locks |= round->shards[i]->is_locked;
            round->shards[count++] = round->shards[i];
        }
    }
    if (count == 0) {
        return wait_for_locks(engine, round, error);
    }
    round->pause = 0;
    engine->known_owners.size = 0;
    for (size_t next = 0, done; next < count; next += done) {
        if (!wave_run(engine, round->shards + next, count - next, &done, error)) {
            return false;
        }
    }
    bool has_conflict = false;
    for (size_t i = 0; i < count; i++) {
        has_conflict |= !round->shards[i]->is_last_writer;
    }
    round->conflict_count = has_locks && has_conflict ? round->conflict_count + 1 : 0;
    return true;
}

// Logs may be all that stands in the way, so they are folded before the run gives up.
static bool become_frugal(struct engine *engine, const struct error *error) {
    if (error->kind != ERROR_NO_ROOM || engine->is_frugal || engine->forbids_upkeep) {
        return false;
    }
    engine->is_frugal = true;
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        engine->shards[i].must_tidy = true;
    }
    return true;
}

static bool has_unsettled_lines(const struct engine *engine) {
    for (uint32_t i = 0; i < engine->settings->shard_count; i++) {
        const struct holding *holding = &engine->shards[i].holding;
        if (holding->printed_count > holding->settled_count) {
            return true;
        }
    }
    return false;
}

bool engine_run(struct engine *engine, struct error *error) {
    struct retry *retry = engine->options.retry;
    struct round round = {.shards = allocate(engine->settings->shard_count, sizeof(void *))};
    bool ok = true;
    for (list_shards(engine, &round); ok && round.count > 0; list_shards(engine, &round)) {
        // A signal ends any other operation, and the release that follows takes over its duty.
        retry->outlasts_signal = engine->is_releasing && has_unsettled_lines(engine);
        ok = run_round(engine, &round, error);
        ok = retry_again(retry, ok, error) || ok || become_frugal(engine, error);
    }
    retry->outlasts_signal = false;
    engine->caution -= engine->caution > 0;
    free(round.shards);
    return ok;
}
