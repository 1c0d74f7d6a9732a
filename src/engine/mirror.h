// The journal as far as this process has read it, and the one way to append to it. The mirror
// follows the journal across seals, and reads it anew whenever the two no longer fit together.
#pragma once

#include "engine/claims.h"
#include "store/store.h"

// A record of ours on its way.
struct outgoing {
    struct buffer record; // without its checksum, until it is appended
    uint32_t sequence;
    enum operation_kind kind; // of the operation that it is sent for
    bool is_essential;        // as a commit can be

    // Its fate, from mirror_append().
    bool was_read;
    bool is_applied;        // if not, it never will be: the segment has ended, or is full
    struct buffer outcomes; // of its digests; empty if the record was applied unseen
    struct buffer handles;  // of the claims that it has made
};

// Set the first group of fields, and leave the rest zero.
struct mirror {
    struct store *store;
    const struct settings *settings;
    bool is_optional; // a journal that is missing is no damage
    bool salvages;    // nor is the lack of the empty segment at its end
    struct claims claims;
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
    int64_t complete_at; // by the steady clock: all that was appended before then has been read

    // The journal may have claims of ours that no handle stands for: a record of ours may have
    // counted unseen, or the server may have gone back to before a release.
    bool may_have_strays;

    struct outgoing *awaited; // the record whose fate replay is to note, or NULL
    struct buffer read_buffer;
};

// Reads the journal from its checkpoint, in place of what was read before.
bool mirror_load(struct mirror *mirror, struct error *error);
void mirror_free(struct mirror *mirror);

// Reads on to the journal's end; or appends a record, and reads on until its fate is known.
bool mirror_poll(struct mirror *mirror, struct error *error);
bool mirror_append(struct mirror *mirror, struct outgoing *outgoing, struct error *error);

// Reads the journal's head. Drops the sealed segment if that is folded, and reads the journal anew
// if the mirror is not a part of it.
bool mirror_check(struct mirror *mirror, struct error *error);

static inline bool mirror_has_sealed(const struct mirror *mirror) {
    return segment_is_sealed(&mirror->sealed);
}
