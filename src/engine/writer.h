// What this process has to tell the journal. Notes collect here, and go with the next record.
#pragma once

#include "base/clock.h"
#include "engine/liveness.h"
#include "engine/mirror.h"
#include "engine/work.h"

// The most digests in one operation.
#define MAX_REQUEST_COUNT 65536

// Set the mirror, and leave the rest zero.
struct writer {
    struct mirror *mirror;
    uint32_t sequence;
    int64_t last_sent;   // the time on our last record that counted
    uint64_t move_count; // the mirror's, then

    struct buffer settled; // of struct digest, as are the released
    struct buffer released;
    struct buffer bit_offsets; // of the settled lines, with simplehash
    struct buffer voids;       // items of OP_VOID
    uint64_t counts[COUNTER_COUNT];
    int64_t noted_since; // by the steady clock; 0 unless something waits that others must see

    uint64_t open_count;    // lines that are claimed, and not yet noted as settled or released
    uint64_t forget_serial; // from before the oldest claim that is open or unsent

    // The record that is being sent, and how many bytes of the notes it carries.
    struct buffer record;
    struct outgoing outgoing;
    size_t carried_settled;
    size_t carried_released;
    size_t carried_voids;
    struct buffer items;
    struct buffer lapsed;   // items of settled lines whose claims are gone
    struct buffer outcomes; // of its digests, as in struct outgoing
};

void writer_free(struct writer *writer);

// Lines were claimed, when this was the forget serial.
void writer_note_claims(struct writer *writer, size_t count, uint64_t forget_serial);

// Of the lines with VERDICT_NEW. `kind` is OP_SETTLE or OP_RELEASE.
void writer_note_lines(struct writer *writer, enum operation_kind kind, const struct work *work);

// Sets the simplehash bits of the lines with VERDICT_NEW with the next record, before it.
void writer_note_bits(struct writer *writer, const struct work *work);

// The number of items rests on this count, so it is sent as soon as a line would be.
void writer_note_forgotten(struct writer *writer, uint64_t count);

// For one worker, and for every dead one that holds claims.
void writer_note_void(struct writer *writer, const struct worker_state *worker);
void writer_note_dead(struct writer *writer, const struct owner *owner);

// A lease this old is renewed at the next chance.
#define RENEWAL_AGE (SECOND / 2)

// The time since our last record, if claims are open; or else 0.
int64_t writer_lease_age(const struct writer *writer);

// Sends notes and counts, and renews the lease; if there is no need to, it only reads on.
bool writer_keep_up(struct writer *writer, struct error *error);

// Makes the journal agree with what this process knows of its own claims, and sends the notes that
// a lookup would otherwise miss. Lookups come after this.
bool writer_prepare(struct writer *writer, struct error *error);

// Begins a record with the notes and one operation, and returns the room for its items. With
// OP_COUNT and no items it is only the notes. writer_send() must follow.
char *writer_begin(struct writer *writer, enum operation_kind kind, size_t count);
bool writer_send(struct writer *writer, bool *is_applied, struct error *error);

// Sends an operation without items, until it counts.
bool writer_announce(struct writer *writer, enum operation_kind kind, struct error *error);

// Sends all notes, in at least one record.
bool writer_flush(struct writer *writer, struct error *error);

// Sends all notes, and gives up every claim.
bool writer_leave(struct writer *writer, struct error *error);
