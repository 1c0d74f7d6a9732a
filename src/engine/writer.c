#include "engine/writer.h"

#include <stdlib.h>
#include <sys/param.h>

// Of each kind in one record, so that it stays small beside a request.
#define MOST_NOTE_BYTES (192 * KIB)

void writer_free(struct writer *writer) {
    struct buffer *buffers[] = {&writer->settled, &writer->released, &writer->bit_offsets,
                                &writer->voids,   &writer->record,   &writer->items,
                                &writer->lapsed,  &writer->outcomes};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_free(buffers[i]);
    }
}

void writer_note_claims(struct writer *writer, size_t count, uint64_t forget_serial) {
    if (writer->open_count == 0 && writer->settled.size == 0) {
        writer->forget_serial = forget_serial;
    }
    writer->open_count += count;
}

static void start_waiting(struct writer *writer) {
    writer->noted_since = writer->noted_since ? writer->noted_since : clock_steady();
}

void writer_note_bits(struct writer *writer, const struct work *work) {
    size_t count = work_offset_count(writer->mirror->settings);
    for (uint32_t line = 0; count > 0 && line < work->count; line++) {
        if (work->verdicts[line] == VERDICT_NEW) {
            buffer_append(&writer->bit_offsets, work->bit_offsets + line * count,
                          count * sizeof(uint32_t));
            start_waiting(writer);
        }
    }
}

void writer_note_lines(struct writer *writer, enum operation_kind kind, const struct work *work) {
    struct buffer *notes = kind == OP_SETTLE ? &writer->settled : &writer->released;
    struct digest *noted = (struct digest *)buffer_reserve(notes, work->count * sizeof *noted);
    size_t count = 0;
    for (uint32_t line = 0; line < work->count; line++) {
        noted[count] = work->digests[line];
        count += work->verdicts[line] == VERDICT_NEW;
    }
    notes->size += count * sizeof *noted;
    writer->open_count -= MIN(count, writer->open_count);
    writer->counts[COUNTER_NEW] += kind == OP_SETTLE ? count : 0;
    if (count > 0) {
        start_waiting(writer);
    }
}

void writer_note_forgotten(struct writer *writer, uint64_t count) {
    writer->counts[COUNTER_FORGOTTEN] += count;
    if (count > 0) {
        start_waiting(writer);
    }
}

static void store_void_item(char *item, uint64_t id, uint32_t sequence) {
    store_u64(item, id);
    store_u32(item + sizeof id, sequence);
}

void writer_note_void(struct writer *writer, const struct worker_state *worker) {
    store_void_item(buffer_extend(&writer->voids, VOID_ITEM_SIZE), worker->id, worker->sequence);
    start_waiting(writer);
}

void writer_note_dead(struct writer *writer, const struct owner *owner) {
    const struct segment *open = &writer->mirror->open;
    for (size_t i = 0; i < segment_worker_count(open); i++) {
        const struct worker_state *worker = segment_worker(open, i);
        if (worker->held_count > 0 &&
            owner_takes_for_dead(owner, worker, store_now(writer->mirror->store))) {
            writer_note_void(writer, worker);
        }
    }
}

int64_t writer_lease_age(const struct writer *writer) {
    return writer->open_count > 0 ? llabs(store_now(writer->mirror->store) - writer->last_sent) : 0;
}

static bool has_counts(const struct writer *writer) {
    return memcmp(writer->counts, (uint64_t[COUNTER_COUNT]){0}, sizeof writer->counts) != 0;
}

// Lines mostly end in the order in which they were claimed, so the next entry is tried first.
static const struct entry *find_claim(const struct mirror *mirror, const struct digest *digest,
                                      uint32_t guess) {
    const struct entries *entries = &mirror->open.entries;
    const struct entry *entry = guess < entries->count ? &entries->items[guess] : NULL;
    if (!entry || entry->fingerprint != digest->fingerprint || entry->shard != digest->shard ||
        entry->state != ENTRY_HELD) {
        entry = entries_find(entries, digest->fingerprint, digest->shard);
    }
    return entry && entry_awaits(&mirror->open, entry, mirror->worker) ? entry : NULL;
}

static void put_range(struct writer *writer, uint32_t first, uint32_t end) {
    struct buffer *items = &writer->items;
    if (end > first) {
        put_u32(items, writer->mirror->open.absorbed_count + first);
        put_u32(items, end - first);
    }
}

// Returns how many bytes of the notes it has taken.
static size_t add_ranges(struct writer *writer, enum operation_kind kind,
                         const struct buffer *notes) {
    const struct digest *digests = (struct digest *)notes->data;
    struct buffer *items = &writer->items;
    uint32_t first = 0;
    uint32_t end = 0;
    size_t taken = 0;
    for (items->size = 0; taken < notes->size / sizeof *digests &&
                          items->size + writer->lapsed.size < MOST_NOTE_BYTES;
         taken++) {
        const struct entry *entry = find_claim(writer->mirror, &digests[taken], end);
        if (entry) {
            uint32_t position = (uint32_t)(entry - writer->mirror->open.entries.items);
            if (position != end) {
                put_range(writer, first, end);
                first = position;
            }
            end = position + 1;
        } else if (kind == OP_SETTLE) {
            // It may have been a forgotten URL, and if it was not, reviving it does no harm.
            store_digest_item(buffer_extend(&writer->lapsed, DIGEST_ITEM_SIZE), &digests[taken],
                              true);
        }
    }
    put_range(writer, first, end);
    record_add_items(&writer->record, kind, buffer_span(items));
    return taken * sizeof *digests;
}

static void add_notes(struct writer *writer) {
    writer->lapsed.size = 0;
    writer->carried_settled = add_ranges(writer, OP_SETTLE, &writer->settled);
    writer->carried_released = add_ranges(writer, OP_RELEASE, &writer->released);
    writer->carried_voids = MIN(writer->voids.size, MOST_NOTE_BYTES);
    record_add_items(&writer->record, OP_VOID,
                     (struct span){writer->voids.data, writer->carried_voids});
    writer->items.size = 0;
    for (uint64_t counter = 0; counter < COUNTER_COUNT; counter++) {
        if (writer->counts[counter] > 0) {
            put_u64(&writer->items, writer->counts[counter] * COUNTER_COUNT + counter);
        }
    }
    record_add_items(&writer->record, OP_COUNT, buffer_span(&writer->items));
}

// A delivered line whose claim is gone is still remembered, unless that might undo a `forget`.
static void add_lapsed(struct writer *writer) {
    const struct segment *open = &writer->mirror->open;
    if (writer->lapsed.size > 0 &&
        segment_position_count(open) + writer->lapsed.size / DIGEST_ITEM_SIZE <= MAX_ENTRIES &&
        segment_worker_count(open) < MAX_ENTRY_TAG) {
        store_u64(record_add(&writer->record, OP_GUARD, 1), writer->forget_serial);
        record_add_items(&writer->record, OP_INSERT, buffer_span(&writer->lapsed));
    }
}

static void drop_front(struct buffer *notes, size_t size) {
    if (size > 0) {
        memmove(notes->data, notes->data + size, notes->size -= size);
    }
}

static void drop_notes(struct writer *writer) {
    drop_front(&writer->settled, writer->carried_settled);
    drop_front(&writer->released, writer->carried_released);
    drop_front(&writer->voids, writer->carried_voids);
    memset(writer->counts, 0, sizeof writer->counts);
    if (writer->settled.size + writer->released.size + writer->voids.size == 0) {
        writer->noted_since = 0;
    }
}

static bool send_bits(struct writer *writer, struct error *error) {
    struct buffer *offsets = &writer->bit_offsets;
    if (offsets->size > 0 && !store_set_bits(writer->mirror->store, (uint32_t *)offsets->data,
                                             offsets->size / sizeof(uint32_t), error)) {
        return false;
    }
    offsets->size = 0;
    return true;
}

char *writer_begin(struct writer *writer, enum operation_kind kind, size_t count) {
    const struct mirror *mirror = writer->mirror;
    bool has_digests = kind >= OP_CLAIM && kind <= OP_FORGET && count > 0;
    writer->record.size = writer->outcomes.size = 0;
    writer->outgoing =
        (struct outgoing){&writer->record, ++writer->sequence, !has_digests,
                          kind == OP_SEAL, kind == OP_CLAIM,   .outcomes = &writer->outcomes};
    record_begin(&writer->record,
                 &(struct record_header){writer->sequence, mirror->worker, 0, mirror->open.id});
    add_notes(writer);
    return record_add(&writer->record, kind, count);
}

bool writer_send(struct writer *writer, bool *is_applied, struct error *error) {
    struct mirror *mirror = writer->mirror;
    add_lapsed(writer);
    buffer_extend(&writer->record, JOURNAL_CHECKSUM_SIZE); // the store stamps it
    if (!send_bits(writer, error) || !mirror_append(mirror, &writer->outgoing, error)) {
        return false;
    }
    if ((*is_applied = writer->outgoing.is_applied)) {
        const struct worker_state *self = segment_find_worker(&mirror->open, mirror->worker);
        writer->last_sent = self ? self->last_seen : 0;
        writer->move_count = mirror->move_count;
        drop_notes(writer);
    }
    return true;
}

// OP_VOID is of the writer itself.
bool writer_announce(struct writer *writer, enum operation_kind kind, struct error *error) {
    struct conflicts conflicts = {0};
    for (bool is_applied = false;;) {
        char *item = writer_begin(writer, kind, kind == OP_VOID);
        if (kind == OP_VOID) {
            store_void_item(item, writer->mirror->worker, writer->sequence);
        }
        if (!writer_send(writer, &is_applied, error)) {
            return false;
        }
        if (is_applied || !retry_after_conflict(writer->mirror->store->retry, &conflicts, error)) {
            return is_applied;
        }
    }
}

// We may hold more than we know of: from a record whose fate was lost with its segment or with an
// error, or because the server has gone back to before a release.
static void release_unknown_claims(struct writer *writer) {
    struct mirror *mirror = writer->mirror;
    const struct segment *open = &mirror->open;
    for (uint32_t i = 0; open->held_count > 0 && i < open->entries.count; i++) {
        const struct entry *entry = &open->entries.items[i];
        if (entry_awaits(open, entry, mirror->worker) &&
            !entries_find(&mirror->known_claims, entry->fingerprint, entry->shard)) {
            struct digest digest = entry_digest(entry);
            buffer_append(&writer->released, &digest, sizeof digest);
            start_waiting(writer);
        }
    }
    entries_free(&mirror->known_claims);
    mirror->has_unknown_claims = false;
}

// A record that counts also shuts out all our earlier ones that may still be on their way.
bool writer_flush(struct writer *writer, struct error *error) {
    do {
        if (!writer_announce(writer, OP_COUNT, error)) {
            return false;
        }
        if (writer->mirror->has_unknown_claims) {
            release_unknown_claims(writer);
        }
    } while (writer->noted_since);
    return true;
}

bool writer_keep_up(struct writer *writer, struct error *error) {
    bool has_news =
        writer->noted_since || has_counts(writer) || writer_lease_age(writer) >= RENEWAL_AGE;
    return has_news ? writer_flush(writer, error) : mirror_poll(writer->mirror, error);
}

bool writer_prepare(struct writer *writer, struct error *error) {
    struct mirror *mirror = writer->mirror;
    mirror->has_unknown_claims &= writer->sequence > 0;
    bool may_have_lapsed = writer->settled.size > 0 && writer->move_count != mirror->move_count;
    return !(mirror->has_unknown_claims || may_have_lapsed || writer->released.size > 0 ||
             writer->bit_offsets.size > 0) ||
           writer_flush(writer, error);
}

bool writer_leave(struct writer *writer, struct error *error) {
    writer->open_count = 0;
    return (!writer->noted_since || writer_flush(writer, error)) &&
           ((writer->sequence == 0 && !has_counts(writer)) ||
            writer_announce(writer, OP_VOID, error));
}
