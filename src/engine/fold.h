// Keeping the journal short: when to seal a segment, who folds it, and the fold itself.
#pragma once

#include "engine/update.h"
#include "engine/writer.h"

// The most entries that a segment takes, beside the claims that it carries. Every worker must
// be able to hold so many, and so none may make a segment longer.
#define MOST_SEGMENT_ENTRIES ((size_t)1200000)
#define FEWEST_SEGMENT_ENTRIES ((size_t)65536) // at which a fold still costs little for each

struct fold_limits {
    size_t segment_entries;
    size_t range_entries; // as in struct update
};

// Set the first group of fields, and leave the rest zero.
struct fold {
    struct mirror *mirror;
    struct cache *cache;
    struct writer *writer;
    const struct owner *owner;
    struct fold_limits limits;

    size_t full_store_limit;   // not 0 once the store has been full: a lower limit
    unsigned full_store_count; // times in a row, which the next request that counts resets
    bool has_stale_epochs;     // that only a fold can drop or correct
    bool has_folded;
    struct update update; // of the sealed segment, once this process has begun on it
    uint64_t move_count;  // the mirror's, then
    struct conflicts conflicts;
};

void fold_free(struct fold *fold);

// What becomes of a segment's limit beside so many claims.
size_t fold_limit_beside(size_t entry_limit, size_t claim_count);

// The most that the two segments and a fold take, with segments of this length and so many claims.
size_t fold_peak_memory(size_t segment_entries, size_t claim_count);

// Looks for epochs that have expired or lie ahead. Returns whether any lie ahead.
bool fold_check_epochs(struct fold *fold);

// Whether it is up to this process to seal a segment, or to go on with a fold.
bool fold_has_work(const struct fold *fold);

// Does a piece of that work, if there is any.
bool fold_step(struct fold *fold, struct error *error);

// Whether so many more lines would make the journal longer than fold_peak_memory() allows for.
bool fold_would_overrun(const struct fold *fold, size_t line_count);

// Returns once the open segment can take a request of so many lines. It may fold, or wait for
// another's fold.
bool fold_make_room(struct fold *fold, size_t line_count, struct error *error);

// Seals the open segment, and returns once it is folded.
bool fold_now(struct fold *fold, struct error *error);

// After ERROR_NO_ROOM: keeps the journal short from now on. False if that has been tried enough.
bool fold_note_full_store(struct fold *fold);

// For a process that ends: finishes its fold, and starts one if that is due and nobody else is at
// work.
bool fold_before_ending(struct fold *fold, struct error *error);
