// The journal as far as this process has read it, and the one way to append to it.
#pragma once

#include "store/store.h"

// Set the first group of fields, and leave the rest zero.
struct mirror {
    struct store *store;
    const struct settings *settings;
    uint64_t worker;  // whose records and claims are ours
    bool is_optional; // a journal that is missing is no damage
    void (*on_growth)(void *context);
    void *context;

    bool exists;
    uint64_t head_stamp;
    struct segment open;
    struct journal_cursor cursor;
    struct segment sealed; // the one before, until it is known to be folded
    struct journal_cursor sealed_end;
    bool must_check_seal;

    uint64_t move_count; // rises when `open` becomes another segment, or is read anew
    uint64_t fold_count; // rises when the shards may hold what the mirror no longer does

    // A record of ours may have counted unseen, or an old one again. Until the writer has compared,
    // these are the claims that we had before.
    bool has_unknown_claims;
    struct entries known_claims;

    struct outgoing *awaited; // the record whose fate replay is to note, or NULL
    uint64_t unabsorbed_id;   // of a segment that must keep its entries (absorb.h)

    struct buffer read_buffer;
};

struct outgoing {
    struct buffer *record;
    uint32_t sequence;
    bool is_essential;
    bool seals;
    bool claims;
    struct buffer *outcomes; // stays empty if the record was applied unseen
    bool was_read;
    bool is_applied; // if not, it never will be: the segment has ended, or is full
};

// Reads the journal from its checkpoint; the second in place of what was read before.
bool mirror_load(struct mirror *mirror, struct error *error);
bool mirror_reload(struct mirror *mirror, struct error *error);
void mirror_free(struct mirror *mirror);
size_t mirror_memory(const struct mirror *mirror);

// Reads on to the journal's end; or appends a record, and reads on until its fate is known.
bool mirror_poll(struct mirror *mirror, struct error *error);
bool mirror_append(struct mirror *mirror, struct outgoing *outgoing, struct error *error);

// Reads the journal's head. Drops the sealed segment if that is folded, and reads the journal anew
// if the mirror is not a part of it.
bool mirror_check(struct mirror *mirror, struct error *error);

static inline bool mirror_has_sealed(const struct mirror *mirror) {
    return segment_is_sealed(&mirror->sealed);
}
