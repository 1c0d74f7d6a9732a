// This process's claims, by their handles. It does no I/O.
//
// A handle is tied to the journal's entry that its claim made, and never to a URL. So when a URL is
// forgotten, or its claim lapses, and this process claims it again, the old claim's job cannot
// settle or release the new one.
//
//             settle               replay shows its entry settled
//     open ------------> settled ----------------------------------------------------> retired
//       |                   |                                                             ^
//       |                   +--- its entry is gone: GUARD and INSERT, unless anything ----+
//       |                        was forgotten since the claim                            |
//       +--------------> released --------------------------------------------------------+
//             release              replay shows that it holds its entry no longer
#pragma once

#include "engine/work.h"
#include "journal/replay.h"

// What each takes until it retires, without its detail.
#define MEMORY_PER_CLAIM 28

// Set the first two, and leave the rest zero.
struct claims {
    uint64_t worker; // this process, in the journal
    uint32_t detail_size;

    struct buffer table;   // of struct claim, by handle
    struct buffer details; // likewise
    claim_handle first_unused;
    uint32_t open_count; // of those that the caller has yet to end
    bool must_find_entries;

    struct buffer ended; // the handles of the others, in the order of their ends
    size_t sent_count;   // of those, the ones that the record on its way is about
};

void claims_free(struct claims *claims);

// Makes handles for the entries from `first` on, which our record has just added to the segment,
// and appends them to `handles`.
void claims_take(struct claims *claims, const struct segment *segment, uint32_t first,
                 struct buffer *handles);

static inline char *claim_detail(const struct claims *claims, claim_handle handle) {
    return claims->details.data + (size_t)handle * claims->detail_size;
}

// Settles or releases them, and passes over NO_CLAIM. Returns how many it has ended.
uint32_t claims_end(struct claims *claims, const claim_handle *handles, size_t count, bool settles);

// Call this before the open segment gives way to the next, or is read anew. Positions end with it.
void claims_leave_segment(struct claims *claims, const struct segment *open);

// The rest take the open segment.

// Whether others must still keep off its URL.
bool claim_is_live(struct claims *claims, const struct segment *open, claim_handle handle);

// Releases the live claims that the journal has in our name, and no handle stands for.
void claims_release_strays(struct claims *claims, const struct segment *open);

// Whether a lookup would go wrong unless the ended claims are sent first.
bool claims_mislead_lookups(struct claims *claims, const struct segment *open);

// Whether any are settled that the store may not know of.
bool claims_have_unsent_lines(const struct claims *claims);

// The ends of claims, as items for one record.
struct claim_ends {
    struct buffer settled;  // ranges
    struct buffer released; // ranges
    struct buffer inserted; // digests, which must follow a guard on the present forget serial
    struct buffer details;  // to store before the record
};

// Fills `ends` with the oldest ends, as many as a record should have. Call claims_retire() once
// its fate is known.
void claims_list_ends(struct claims *claims, const struct segment *open, bool may_insert,
                      struct claim_ends *ends);
void claims_retire(struct claims *claims, const struct segment *open, bool was_applied);
