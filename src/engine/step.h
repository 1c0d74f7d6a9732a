// One turn at one shard, from a head to a commit. Steps do no I/O: they list what they need, and
// rounds.c serves many of them on one trip. The order of calls is that of the declarations.
#pragma once

#include "engine/shard.h"

enum step_kind {
    STEP_AUDIT,
    STEP_LOOK,     // judges, and commits nothing
    STEP_EXCHANGE, // settles, judges and claims
    STEP_FOLD,     // settles, and moves the log into the open layer
    STEP_GROW,     // settles, and adds a layer
    STEP_CONFIRM,  // a commit in doubt did happen; writes the head again to have it acknowledged
};

// Part of a holding: entries from `first` up to `end`.
struct share {
    size_t first;
    size_t end;
};

struct step {
    struct engine *engine;
    struct shard *shard;
    enum step_kind kind;
    int64_t now;
    struct head next;

    const struct entry *entries; // to judge
    size_t entry_count;
    struct share settling;
    bool has_lost_claim; // so what is being settled must go into the log again
    size_t fold_count;   // settled entries that go into the open layer

    bool needs_log;
    bool needs_forgotten;
    struct buffer log_tail;
    struct cached_layer bitmap; // simplehash
    char audited_byte;

    struct buffer log_bytes;
    struct buffer patches;
    struct buffer writes;
    struct buffer sizes;
    struct buffer head_record;
};

// Chooses the kind, and appends the reads that the head alone determines.
void step_plan(struct step *step, struct buffer *reads);

// Takes in the log and the forgotten set. Returns false, with the part, if one does not match
// the head; otherwise appends the reads of single blocks.
bool step_plan_blocks(struct step *step, struct buffer *reads, uint32_t *bad_part);

// Does the work. Fills the commit, unless the kind is one that commits nothing.
bool step_apply(struct step *step, struct commit *commit, struct error *error);

void step_conclude(struct step *step, const struct commit *commit);
void step_free(struct step *step);

static inline bool step_commits(const struct step *step) {
    return step->kind != STEP_AUDIT && step->kind != STEP_LOOK;
}

static inline void step_write(struct step *step, struct write write) {
    buffer_append(&step->writes, &write, sizeof write);
}
