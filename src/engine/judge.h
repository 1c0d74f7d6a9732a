// From lines to verdicts: steps 1 to 3 of the protocol in engine.h.
#pragma once

#include "engine/fold.h"
#include "engine/scheme.h"

// Set the fields above the line, and leave the rest zero.
struct judge {
    struct mirror *mirror;
    struct cache *cache;
    struct writer *writer; // NULL if the process only reads, as is the fold
    struct fold *fold;
    const struct owner *owner;
    const struct scheme_operations *scheme;
    bool is_bare;

    uint64_t fold_count;   // the mirror's, when the cache's heads were read
    struct buffer pending; // the lines without a final verdict, in order
    struct buffer scratch;
    struct buffer presences;
    struct buffer items;
    struct buffer outcomes;
    struct buffer dead;
};

void judge_free(struct judge *judge);

// Reads the cache's heads, after the mirror, so that nothing can lie between the two.
bool judge_refresh(struct judge *judge, struct error *error);

// Sets the verdicts of all lines.
bool judge_work(struct judge *judge, enum task task, const struct work *work, struct error *error);

// Claims again those lines with VERDICT_NEW that this process no longer holds.
bool judge_lapsed(struct judge *judge, const struct work *work, struct error *error);
