// What this process has to tell the journal. Ends of claims, voids and counts are noted here, and
// go with the next record, whatever that is sent for.
#pragma once

#include "engine/liveness.h"
#include "engine/mirror.h"
#include "engine/scheme.h"

// The most digests in one operation.
#define MAX_REQUEST_COUNT 65536

// A lease this old is renewed at the next chance.
#define RENEWAL_AGE (SECOND / 2)

// Set the mirror, and leave the rest zero.
struct writer {
    struct mirror *mirror;
    int64_t last_sent; // the time on our last record that counted

    struct buffer voids; // items of OP_VOID
    uint64_t counts[COUNTER_COUNT];
    int64_t noted_since; // by the steady clock; 0 unless something waits that others must see

    // The record that is being sent, or was last.
    struct outgoing outgoing;
    struct claim_ends ends;
    size_t sent_void_size;
};

void writer_free(struct writer *writer);

// As claims_end().
void writer_note_ends(struct writer *writer, const claim_handle *handles, size_t count,
                      bool settles);

// The number of items rests on this count, so it is sent as soon as a line would be.
void writer_note_forgotten(struct writer *writer, uint64_t count);

// Voids every dead worker that holds claims.
void writer_note_dead(struct writer *writer, const struct owner *owner);

// The time since our last record, if claims are open; or else 0.
int64_t writer_lease_age(const struct writer *writer);

// Begins a record with the notes and one operation, and returns the room for its items.
// writer_send() must follow, which tries once, and leaves the record's fate in `outgoing`.
char *writer_begin(struct writer *writer, enum operation_kind kind, size_t count);
bool writer_send(struct writer *writer, struct error *error);

// Sends an operation without items, or an OP_VOID of this writer, until it counts.
bool writer_announce(struct writer *writer, enum operation_kind kind, struct error *error);

// Sends all notes, in at least one record.
bool writer_flush(struct writer *writer, struct error *error);

// Sends notes and counts, and renews the lease; if there is no need to, it only reads on.
bool writer_keep_up(struct writer *writer, struct error *error);

// Makes the journal agree with what this process knows of its own claims, as far as lookups need.
bool writer_prepare(struct writer *writer, struct error *error);

// Sends all notes, and gives up every claim.
bool writer_leave(struct writer *writer, struct error *error);
