#include "engine/judge.h"

#include "bloom/forgotten.h"
#include "bloom/probe.h"
#include "bloom/simplehash.h"
#include "engine/fetch.h"
#include "engine/upkeep.h"

// With the log's settled entries in our copy of the open layer, no batch has to search them again.
static void absorb_log(struct step *step) {
    const struct layer *open = head_open_layer(&step->next);
    if (open && cache_layer(&step->shard->cache, open->part)->is_kept && fetch_view(step, open) &&
        head_settled_count(&step->next) <= upkeep_fold_limit(open, true)) {
        cache_absorb(&step->shard->cache, &step->next);
    }
}

// Forgotten entries are candidates whatever the layers say.
static void restore_forgotten(const struct step *step, struct candidates *candidates) {
    const struct buffer *forgotten = &step->shard->cache.forgotten;
    struct sieve sieve;
    forgotten_make_sieve(forgotten, step->entry_count - candidates->count, &sieve);

    // Merged from the back, so that no index is overwritten before it is read.
    size_t remaining = candidates->count;
    size_t first = step->entry_count;
    for (size_t index = step->entry_count; index-- > 0;) {
        bool is_candidate = remaining > 0 && candidates->indexes[remaining - 1] == index;
        remaining -= is_candidate;
        uint64_t fingerprint = step->entries[index].fingerprint;
        if (is_candidate ||
            (sieve_passes(&sieve, fingerprint) && forgotten_at(forgotten, fingerprint))) {
            candidates->indexes[--first] = (uint32_t)index;
        }
    }
    candidates->indexes += first;
    candidates->count = step->entry_count - first;
}

static void consult_layers(const struct step *step, struct candidates *candidates) {
    for (uint32_t i = step->next.layer_count; i-- > 0;) {
        const struct view *view = fetch_view(step, &step->next.layers[i]);
        if (view) {
            candidates->count =
                probe_keep_absent(view, step->entries, candidates->indexes, candidates->count);
        }
    }
    if (step->shard->cache.forgotten.size > 0) {
        restore_forgotten(step, candidates);
    }
}

static bool counts_as_seen(const struct step *step, const struct claim *claim) {
    if (!claim) {
        return !upkeep_discards_log(step);
    }
    enum task task = step->engine->task;
    return !claim_is_void(claim) && task != TASK_LOOK && task != TASK_INSERT;
}

// Forgetting outweighs what is settled, and a claim that was made before it.
static void consult_log(const struct step *step, const struct candidates *candidates) {
    const struct cache *cache = &step->shard->cache;
    for (struct log_run run = {0};
         candidates->count > 0 && mirror_next_run(&cache->mirror, &step->next, &run);) {
        if (!counts_as_seen(step, run.claim)) {
            continue;
        }
        int64_t since = run.claim ? run.claim->since : 0;
        for (size_t i = 0; i < run.count; i++) {
            uint8_t *standing = candidates_find(candidates, run.entries[i].fingerprint);
            if (standing && forgotten_at(&cache->forgotten, run.entries[i].fingerprint) <= since) {
                *standing = STANDING_KNOWN;
            }
        }
    }
}

static unsigned char *bitmap_byte(const struct step *step, uint32_t offset) {
    uint32_t byte = offset / 8;
    return (unsigned char *)view_block(&step->bitmap.view, byte / GROUP_SIZE) + byte % GROUP_SIZE;
}

// Tests and sets, as the script does; but only in our copy, since nothing is printed yet.
static bool take_bits(const struct step *step, const uint32_t *offsets) {
    const struct engine *engine = step->engine;
    unsigned char *previewed = engine->options.previewed_bits;
    bool were_all_set = true;
    for (uint32_t i = 0; i < engine->settings->seeds.count; i++) {
        unsigned char mask = simplehash_mask(offsets[i]);
        unsigned char *byte = bitmap_byte(step, offsets[i]);
        were_all_set &= ((*byte | (previewed ? previewed[offsets[i] / 8] : 0)) & mask) != 0;
        if (engine->task != TASK_LOOK) {
            *(previewed ? &previewed[offsets[i] / 8] : byte) |= mask;
        }
    }
    return were_all_set;
}

static void consult_bitmap(const struct step *step, const struct candidates *candidates) {
    size_t seed_count = step->engine->settings->seeds.count;
    const uint32_t *held = (uint32_t *)step->shard->holding.bit_offsets.data;
    for (size_t i = step->settling.first; i < step->settling.end; i++) {
        take_bits(step, held + i * seed_count);
    }
    for (size_t i = 0; i < candidates->count; i++) {
        size_t line = candidate_entry(candidates, i)->position;
        if (candidates->standings[i] == STANDING_NEW &&
            take_bits(step, step->engine->work->bit_offsets + line * seed_count)) {
            candidates->standings[i] = STANDING_KNOWN;
        }
    }
}

static void choose_new(const struct step *step, const struct candidates *candidates,
                       struct buffer *chosen) {
    uint8_t *verdicts = step->engine->work->verdicts;
    bool repeats_are_seen = step->engine->task != TASK_LOOK && step->engine->task != TASK_FORGET;
    for (size_t i = 0; i < step->entry_count; i++) {
        verdicts[step->entries[i].position] = VERDICT_SEEN;
    }
    struct entry *taken = (struct entry *)buffer_reserve(chosen, candidates->count * sizeof *taken);
    size_t count = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        const struct entry *entry = candidate_entry(candidates, i);
        uint8_t standing = candidates->standings[i];
        if (!repeats_are_seen && standing == STANDING_REPEAT) {
            standing = *candidates_find(candidates, entry->fingerprint);
        }
        verdicts[entry->position] = standing == STANDING_NEW ? VERDICT_NEW : VERDICT_SEEN;
        taken[count] = *entry;
        count += standing == STANDING_NEW;
    }
    chosen->size = count * sizeof *taken;
}

// The second mention of a URL finds it forgotten.
static void choose_seen(const struct step *step, struct candidates *candidates,
                        struct buffer *chosen) {
    uint8_t *verdicts = step->engine->work->verdicts;
    candidates_begin(candidates, step->entries, step->entry_count);
    candidates_index(candidates);
    chosen->size = 0;
    for (size_t i = 0; i < step->entry_count; i++) {
        const struct entry *entry = &step->entries[i];
        if (candidates->standings[i] == STANDING_REPEAT) {
            verdicts[entry->position] = VERDICT_NEW;
        } else if (verdicts[entry->position] == VERDICT_SEEN) {
            buffer_append(chosen, entry, sizeof *entry);
        }
    }
}

void judge(struct step *step, struct buffer *chosen) {
    struct candidates *candidates = &step->engine->candidates;
    absorb_log(step);
    candidates_begin(candidates, step->entries, step->entry_count);
    consult_layers(step, candidates);
    candidates_index(candidates);
    consult_log(step, candidates);
    if (is_simplehash(step->engine)) {
        consult_bitmap(step, candidates);
    }
    choose_new(step, candidates, chosen);
    if (step->engine->task == TASK_FORGET) {
        choose_seen(step, candidates, chosen);
    }
}
