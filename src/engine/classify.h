// From lines to verdicts: steps 1 to 3 of the protocol in engine.h.
#pragma once

#include "engine/fold.h"

// Set the first group of fields, and leave the rest zero.
struct classifier {
    struct mirror *mirror;
    struct cache *cache;
    struct writer *writer; // NULL if the process only reads
    struct fold *fold;
    const struct owner *owner;
    const struct scheme_operations *scheme;
    bool is_bare;

    uint64_t news_count;   // the mirror's, when the cache's heads were read
    struct buffer pending; // the lines without a final verdict, in order
    struct buffer lines;   // of those, the ones being looked up, and then the ones to send
    struct buffer presences;
    bool has_met_dead; // the last lookup passed over a dead worker's claim
};

// What those lists, and the scheme's, take for each line of a work.
#define CLASSIFIER_MEMORY_PER_LINE (9 + sizeof(struct probe))

void classifier_free(struct classifier *classifier);

// Reads the cache's heads, after the mirror, so that no URL can lie between the two.
bool classifier_refresh(struct classifier *classifier, struct error *error);

// Which of a work's lines get a verdict.
enum scope {
    SCOPE_ALL,
    SCOPE_NEW,     // those that have VERDICT_NEW so far
    SCOPE_SOME,    // the first so many, at least one; the work is shortened to them
    SCOPE_AT_ONCE, // all, without waiting for others' claims to end
};

bool classify(struct classifier *classifier, enum task task, enum scope scope, struct work *work,
              struct error *error);

// Claims again those lines whose claims are no longer live.
bool classify_lapsed(struct classifier *classifier, struct work *work, struct error *error);

// Whether so many claims are open in the filter that they had better be ended soon. At
// MAX_OPEN_CLAIMS, further ones wait, and fail after the timeout.
static inline bool are_claims_scarce(const struct segment *open) {
    return open->held_count > MAX_OPEN_CLAIMS / 4 * 3;
}
