// A shortcut for a process that has a filter to itself, and keeps all its layers. It sets the bits
// of its settled entries in its own copies at once, and drops the entries: so it needs no large
// index, and its fold has only to commit those copies. The journal in the store is as ever.
//
// Replay cannot do without the entries once another process writes or anything is forgotten, nor
// lookups without the copies. Then the copies are thrown away, and the journal is read anew.
#pragma once

#include "engine/cache.h"
#include "engine/mirror.h"

// All zero at first.
struct absorber {
    // What this process has done since it last absorbed.
    uint64_t line_count; // of those that it added
    bool is_in_bulk;     // the last call was

    // How it then left the open segment. If that has been undone, it does not try again there.
    uint64_t segment_id;
    uint32_t dropped_count;
};

// After each claim or insert of so many lines.
void absorber_note_call(struct absorber *absorber, uint32_t line_count, uint64_t new_count);

// Whether this process is alone, and nothing has stood against absorbing in the open segment.
bool absorb_is_possible(const struct absorber *absorber, const struct mirror *mirror);

// Absorbs the open segment's entries, if this process has added enough of them to repay it.
bool absorb_if_due(struct absorber *absorber, struct mirror *mirror, struct cache *cache,
                   struct error *error);

// Whether the mirror and the cache no longer agree on what is absorbed. Ask after reading heads,
// and before relying on a lookup or a fold; and then undo it.
bool absorb_is_broken(const struct mirror *mirror, const struct cache *cache);
bool absorb_undo(struct mirror *mirror, struct cache *cache, struct error *error);
