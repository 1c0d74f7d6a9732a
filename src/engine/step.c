#include "engine/step.h"

#include "base/codec.h"
#include "bloom/forgotten.h"
#include "engine/claims.h"
#include "engine/fetch.h"
#include "engine/judge.h"
#include "engine/upkeep.h"

#include <sys/param.h>

static void begin_attempt(struct step *step) {
    struct shard *shard = step->shard;
    struct head *next = &step->next;
    attempt_free(&shard->attempt);
    shard->attempt.id = next->last_commit = random_id();
    shard->attempt.operation = step->engine->operation;
    shard->attempt.reported_errors = shard->unreported_errors;
    next->totals.error_count += shard->unreported_errors;
    next->clock = MAX(step->now, next->clock + 1);
}

// The log's settled entries share one epoch, so those of a past one are folded before more join.
static void plan_writing(struct step *step) {
    struct head *next = &step->next;
    begin_attempt(step);
    int64_t epoch = epoch_at(step->engine->settings, next->clock);
    if (head_settled_count(next) == 0 || step->engine->forbids_upkeep) {
        next->log_epoch = epoch;
    }
    bool has_claim = next->log_epoch != epoch || claims_settle(step);
    step->kind = upkeep_choose(step);
    if (step->kind != STEP_EXCHANGE) {
        step->entry_count = 0;
    } else if (!has_claim) {
        claims_recover(step);
    }
}

void step_plan(struct step *step, struct buffer *reads) {
    struct shard *shard = step->shard;
    if (shard->must_audit) {
        step->kind = STEP_AUDIT;
        fetch_plan_audit(step, reads);
        return;
    }
    head_copy(&step->next, &shard->head);
    if (attempt_has_landed(shard)) {
        step->kind = STEP_CONFIRM;
        step->next.last_commit = shard->attempt.id;
        return;
    }
    step->now = store_now(step->engine);
    step->entries = shard->entries;
    step->entry_count = shard->entry_count;
    cache_follow(&shard->cache, &shard->head);
    claims_void_dead(step);
    upkeep_drop_expired(step);
    step->kind = STEP_LOOK;
    if (engine_writes(step->engine)) {
        plan_writing(step);
    }
    fetch_plan(step, reads);
}

bool step_plan_blocks(struct step *step, struct buffer *reads, uint32_t *bad_part) {
    if (!fetch_check(step, bad_part)) {
        return false;
    }
    fetch_plan_blocks(step, reads);
    return true;
}

static void apply_settling(struct step *step) {
    const struct holding *holding = &step->shard->holding;
    size_t count = step->settling.end - step->settling.first;
    if (count == 0) {
        return;
    }
    const struct entry *entries = entries_in(&holding->entries) + step->settling.first;
    if (step->has_lost_claim) {
        claims_append(step, entries, count);
    }
    if (step->shard->cache.forgotten.size > 0) {
        forgotten_revive(&step->shard->cache.forgotten, entries, count, holding->since);
    }
    if (is_simplehash(step->engine)) {
        size_t seed_count = step->engine->settings->seeds.count;
        const uint32_t *offsets = (uint32_t *)holding->bit_offsets.data;
        step_write(step,
                   (struct write){.kind = WRITE_SET_BITS,
                                  .part = PART_BITMAP,
                                  .size = count * seed_count,
                                  .bit_offsets = offsets + step->settling.first * seed_count});
    }
}

static bool apply_forgetting(struct step *step, struct buffer *chosen, struct error *error) {
    struct buffer *forgotten = &step->shard->cache.forgotten;
    forgotten_add(forgotten, entries_in(chosen), entry_count(chosen), step->next.clock);
    step->next.totals.forget_count += entry_count(chosen);
    chosen->size = 0;
    return forgotten_count(forgotten) <= MAX_FORGOTTEN_COUNT ||
           fail(error, "%s has no room for more forgotten URLs until some are printed again",
                step->engine->store->description);
}

static bool apply_exchange(struct step *step, struct error *error) {
    struct attempt *attempt = &step->shard->attempt;
    struct buffer *chosen = &attempt->claim.entries;
    bool ok = true;
    if (step->entry_count > 0) {
        judge(step, chosen);
        attempt->has_judged = true;
        if (step->engine->task == TASK_FORGET) {
            ok = apply_forgetting(step, chosen, error);
        } else {
            step->next.totals.duplicate_count += step->entry_count - entry_count(chosen);
            ok = claims_make(step, error);
        }
    }
    if (step->log_bytes.size > 0) {
        step_write(step, (struct write){.kind = WRITE_APPEND,
                                        .part = PART_LOG,
                                        .bytes = buffer_span(&step->log_bytes)});
    }
    return ok;
}

static void write_forgotten(struct step *step) {
    struct cache *cache = &step->shard->cache;
    struct head *next = &step->next;
    int64_t window = step->engine->settings->window;
    if (window > 0) {
        forgotten_prune(&cache->forgotten, next->clock - 2 * window); // their bits are long gone
    }
    uint32_t count = (uint32_t)forgotten_count(&cache->forgotten);
    if (count == next->forgotten_count &&
        next->totals.forget_count == step->shard->head.totals.forget_count) {
        return;
    }
    next->forgotten_count = count;
    next->forgotten_checksum = count ? checksum_of(buffer_span(&cache->forgotten)) : 0;
    cache->forgotten_checksum = next->forgotten_checksum;
    step_write(step, (struct write){.kind = count ? WRITE_REPLACE : WRITE_DELETE,
                                    .part = PART_FORGOTTEN,
                                    .bytes = buffer_span(&cache->forgotten)});
}

// Whether the commit leaves the store no fuller, and is not worth speeding up at a cost in room.
static bool is_essential(const struct step *step) {
    if (step->kind == STEP_FOLD) {
        return step->engine->is_frugal;
    }
    return step->kind != STEP_GROW && step->entry_count == 0;
}

static void fill_commit(struct step *step, struct commit *commit) {
    const struct shard *shard = step->shard;
    head_encode(&step->next, step->engine->settings, shard->index, &step->head_record);
    list_parts(step->engine->settings, &shard->head, &step->sizes);
    *commit = (struct commit){
        .shard = shard->index,
        .stamp = shard->stamp,
        .head = buffer_span(&step->head_record),
        .sizes = (struct part_size *)step->sizes.data,
        .size_count = step->sizes.size / sizeof *commit->sizes,
        .writes = (struct write *)step->writes.data,
        .write_count = step->writes.size / sizeof *commit->writes,
        .is_essential = is_essential(step),
    };
}

bool step_apply(struct step *step, struct commit *commit, struct error *error) {
    struct shard *shard = step->shard;
    if (!step_commits(step)) {
        struct buffer chosen = {0};
        if (step->kind == STEP_LOOK) {
            judge(step, &chosen);
        }
        buffer_free(&chosen);
        shard->entry_count = 0;
        shard->must_audit = false;
        return true;
    }
    apply_settling(step);
    if (step->kind == STEP_FOLD) {
        upkeep_fold(step);
    } else if ((step->kind == STEP_GROW && !upkeep_grow(step, error)) ||
               (step->kind == STEP_EXCHANGE && !apply_exchange(step, error))) {
        return false;
    }
    if (step->needs_forgotten) {
        write_forgotten(step);
    }
    fill_commit(step, commit);
    return true;
}

void step_conclude(struct step *step, const struct commit *commit) {
    struct shard *shard = step->shard;
    shard->is_locked = false;
    shard->is_last_writer = commit->outcome == OUTCOME_DONE;
    if (commit->outcome == OUTCOME_DONE) {
        head_copy(&shard->head, &step->next);
        shard->stamp = commit->stamp;
        attempt_adopt(shard);
    } else if (commit->outcome == OUTCOME_UNKNOWN) {
        shard->holding.may_be_settled |= shard->attempt.settles;
    } else if (step->kind != STEP_CONFIRM) {
        attempt_free(&shard->attempt);
    }
}

void step_free(struct step *step) {
    head_free(&step->next);
    view_release(&step->bitmap.view);
    buffer_free(&step->log_tail);
    buffer_free(&step->log_bytes);
    buffer_free(&step->patches);
    buffer_free(&step->writes);
    buffer_free(&step->sizes);
    buffer_free(&step->head_record);
}
