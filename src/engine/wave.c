#include "engine/wave.h"

#include "base/memory.h"
#include "engine/claims.h"
#include "engine/step.h"

#include <stdlib.h>

// A read can lose a race with another's fold, but not this often in a row.
#define MAX_DOUBTS 100

struct wave {
    struct engine *engine;
    struct step *steps;
    bool *is_dropped; // for each step
    size_t count;
    struct buffer reads;
};

void wave_account(struct engine *engine, struct shard *shard, bool is_trusted) {
    engine->kept_memory -= shard->cache_memory;
    shard->cache_memory = cache_trim(&shard->cache);
    if (!is_trusted || engine->kept_memory + shard->cache_memory > engine->keep_limit) {
        cache_clear(&shard->cache);
        shard->cache_memory = 0;
    }
    engine->kept_memory += shard->cache_memory;
}

// What was read does not match the head. The first time, the cache may be at fault, and the second
// time a commit that came in between. A third time under the same head, it is damage.
static bool doubt(struct wave *wave, size_t index, uint32_t part, struct error *error) {
    struct shard *shard = wave->steps[index].shard;
    if (wave->is_dropped[index]) {
        return true;
    }
    wave->is_dropped[index] = true;
    struct doubts *doubts = &shard->doubts;
    doubts->repeat_count = doubts->clock == shard->head.clock ? doubts->repeat_count + 1 : 1;
    doubts->clock = shard->head.clock;
    return (doubts->repeat_count < 3 && ++doubts->count < MAX_DOUBTS) ||
           fail_part_damaged(error, shard->index, part);
}

static bool serve_reads(struct wave *wave, struct error *error) {
    struct store *store = wave->engine->store;
    struct range_read *reads = (struct range_read *)wave->reads.data;
    size_t count = wave->reads.size / sizeof *reads;
    bool ok = count == 0 || store->operations->read_ranges(store, reads, count, error);
    // The script makes its bitmap only as long as it has to.
    for (size_t i = 0, index = 0; ok && i < count && !wave->engine->options.is_bare; i++) {
        while (wave->steps[index].shard->index != reads[i].shard) {
            index++;
        }
        ok = !reads[i].is_short || doubt(wave, index, reads[i].part, error);
    }
    buffer_free(&wave->reads);
    return ok;
}

static bool read_all(struct wave *wave, struct error *error) {
    bool ok = serve_reads(wave, error);
    for (size_t i = 0; ok && i < wave->count; i++) {
        uint32_t part;
        ok = wave->is_dropped[i] || step_plan_blocks(&wave->steps[i], &wave->reads, &part) ||
             doubt(wave, i, part, error);
    }
    return ok && serve_reads(wave, error);
}

static bool apply_all(struct wave *wave, struct commit *commits, size_t *commit_count,
                      struct error *error) {
    for (size_t i = 0; i < wave->count; i++) {
        if (wave->is_dropped[i]) {
            continue;
        }
        wave->steps[i].shard->doubts = (struct doubts){0};
        if (!step_apply(&wave->steps[i], &commits[*commit_count], error)) {
            return false;
        }
        *commit_count += step_commits(&wave->steps[i]);
    }
    return true;
}

// `commit` is the next one that was sent, or NULL if none was. Returns the one after.
static const struct commit *end_step(struct wave *wave, size_t index, const struct commit *commit) {
    struct step *step = &wave->steps[index];
    struct shard *shard = step->shard;
    bool was_applied = commit && !wave->is_dropped[index];
    bool is_good = was_applied;
    if (was_applied && step_commits(step)) {
        step_conclude(step, commit);
        is_good = commit++->outcome == OUTCOME_DONE;
    } else if (step_commits(step) && step->kind != STEP_CONFIRM) {
        attempt_free(&shard->attempt);
    }
    shard->is_last_writer &= is_good;
    shard->is_fresh = false;
    wave_account(wave->engine, shard, was_applied);
    step_free(step);
    return commit;
}

bool wave_run(struct engine *engine, struct shard *const *shards, size_t count, size_t *done_count,
              struct error *error) {
    struct wave wave = {.engine = engine,
                        .steps = allocate(count, sizeof *wave.steps),
                        .is_dropped = allocate(count, sizeof *wave.is_dropped)};
    engine->working_memory = 0;
    do {
        struct step *step = &wave.steps[wave.count];
        *step = (struct step){.engine = engine, .shard = shards[wave.count]};
        step_plan(step, &wave.reads);
    } while (++wave.count < count && engine->working_memory < engine->work_limit);

    struct commit *commits = allocate(wave.count, sizeof *commits);
    size_t commit_count = 0;
    bool was_applied = read_all(&wave, error) && apply_all(&wave, commits, &commit_count, error);
    bool ok = was_applied &&
              (commit_count == 0 ||
               engine->store->operations->commit(engine->store, commits, commit_count, error));
    const struct commit *commit = was_applied ? commits : NULL;
    for (size_t i = 0; i < wave.count; i++) {
        commit = end_step(&wave, i, commit);
    }
    *done_count = wave.count;
    buffer_free(&wave.reads);
    free(commits);
    free(wave.is_dropped);
    free(wave.steps);
    return ok;
}
