#include "engine/claims.h"

#include <sys/param.h>

// Asked once in a round, not once in each shard.
static enum liveness liveness_of(struct engine *engine, const struct owner *owner) {
    const struct known_owner *known = (struct known_owner *)engine->known_owners.data;
    for (size_t i = 0; i < engine->known_owners.size / sizeof *known; i++) {
        if (known[i].worker == owner->worker) {
            return known[i].liveness;
        }
    }
    struct known_owner found = {owner->worker, owner_liveness(&engine->options.owner, owner)};
    buffer_append(&engine->known_owners, &found, sizeof found);
    return found.liveness;
}

static bool is_dead(struct step *step, const struct claim *claim) {
    // Ours but unknown: the server has gone back in time.
    if (claim->owner.worker == step->engine->options.owner.worker) {
        return claim->id != step->shard->holding.id;
    }
    enum liveness liveness = liveness_of(step->engine, &claim->owner);
    return liveness == LIVENESS_UNKNOWN ? claim->expires <= step->now : liveness == LIVENESS_DEAD;
}

void claims_void_dead(struct step *step) {
    for (uint32_t i = 0; i < step->next.claim_count; i++) {
        struct claim *claim = &step->next.claims[i];
        if (!claim_is_void(claim) && is_dead(step, claim)) {
            claim->expires = 0;
        }
    }
}

// What is printed, and not yet settled by the head's account. That makes settling safe to repeat.
static struct share unsettled_share(const struct holding *holding, const struct claim *claim) {
    size_t count = entry_count(&holding->entries);
    size_t first = count - MIN(claim->count, count);
    return (struct share){first, MAX(first, holding->printed_count)};
}

bool claims_settle(struct step *step) {
    struct shard *shard = step->shard;
    // A claim that this operation made has yet to be printed, though its shard may be tidied.
    if (shard->holding.id == 0 || shard->holding.operation == step->engine->operation) {
        return true;
    }
    struct claim *claim = head_find_claim(&step->next, shard->holding.id);
    if (!claim || claim_is_void(claim)) {
        return false;
    }
    step->settling = unsettled_share(&shard->holding, claim);
    uint32_t count = (uint32_t)(step->settling.end - step->settling.first);
    claim->start += count;
    claim->count -= count;
    claim->expires = step->engine->is_renewing ? step->now + LEASE : 0;
    step->next.totals.new_count += count;
    shard->attempt.settles = true;
    shard->attempt.keeps_rest = step->engine->is_renewing && claim->count > 0;
    if (claim->count == 0) {
        head_remove_claim(&step->next, claim);
    }
    return true;
}

void claims_recover(struct step *step) {
    const struct holding *holding = &step->shard->holding;
    const struct claim *claim = head_find_claim(&step->next, holding->id);
    if (claim) {
        step->settling = unsettled_share(holding, claim);
    } else if (!holding->may_be_settled || holding->expires <= step->now) {
        step->settling = (struct share){holding->settled_count, holding->printed_count};
    }
    step->has_lost_claim = true;
    step->next.totals.new_count += step->settling.end - step->settling.first;
    step->shard->attempt.settles = true;
    if (step->engine->is_renewing) {
        step->entries = entries_in(&holding->entries) + holding->printed_count;
        step->entry_count = entry_count(&holding->entries) - holding->printed_count;
    }
}

void claims_append(struct step *step, const struct entry *entries, size_t count) {
    struct log_mirror *mirror = &step->shard->cache.mirror;
    bool is_mirrored = mirror->state.count == step->next.log.count;
    log_encode(&step->next.log, entries, count, &step->log_bytes);
    if (is_mirrored) {
        mirror_add(mirror, entries, count, &step->next.log);
    }
}

bool claims_make(struct step *step, struct error *error) {
    const struct engine *engine = step->engine;
    struct attempt *attempt = &step->shard->attempt;
    struct holding *holding = &attempt->claim;
    size_t count = entry_count(&holding->entries);
    if (count == 0) {
        return true;
    }
    if (step->next.log.count + count > MAX_LOG_COUNT / 2) {
        return fail(error, "too many lines are claimed and unprinted in %s",
                    engine->store->description);
    }
    holding->id = attempt->id;
    holding->since = step->next.clock;
    head_add_claim(&step->next,
                   &(struct claim){attempt->id, engine->options.owner, step->next.log.count,
                                   (uint32_t)count, holding->since, step->now + LEASE});
    claims_append(step, entries_in(&holding->entries), count);

    size_t seed_count = is_simplehash(engine) ? engine->settings->seeds.count : 0;
    for (size_t i = 0; seed_count > 0 && i < count; i++) {
        size_t line = entries_in(&holding->entries)[i].position;
        buffer_append(&holding->bit_offsets, engine->work->bit_offsets + line * seed_count,
                      seed_count * sizeof(uint32_t));
    }
    return true;
}

bool attempt_has_landed(const struct shard *shard) {
    uint64_t id = shard->attempt.id;
    return id != 0 && (shard->head.last_commit == id || head_find_claim(&shard->head, id));
}

void attempt_adopt(struct shard *shard) {
    struct attempt *attempt = &shard->attempt;
    struct holding *holding = &shard->holding;
    shard->unreported_errors -= attempt->reported_errors;
    if (attempt->keeps_rest) {
        holding->settled_count = holding->printed_count;
        holding->may_be_settled = false;
    } else if (attempt->settles) {
        holding_free(holding);
    }
    if (attempt->has_judged) {
        holding_free(holding);
        *holding = attempt->claim;
        attempt->claim = (struct holding){0};
        shard->entry_count = 0;
    }
    if (attempt->settles || attempt->has_judged) {
        const struct claim *claim = head_find_claim(&shard->head, holding->id);
        holding->expires = claim ? claim->expires : 0;
        holding->operation = attempt->operation;
    }
    attempt_free(attempt);
}

void attempt_free(struct attempt *attempt) {
    holding_free(&attempt->claim);
    *attempt = (struct attempt){0};
}

void holding_free(struct holding *holding) {
    buffer_free(&holding->entries);
    buffer_free(&holding->bit_offsets);
    *holding = (struct holding){0};
}
