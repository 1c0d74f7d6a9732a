#include "engine/writer.h"

#define MOST_VOID_BYTES (16384 * VOID_ITEM_SIZE) // in one record

// As the operation of a record that is sent for its notes alone: one that does nothing.
#define ONLY_NOTES OP_COUNT

void writer_free(struct writer *writer) {
    struct buffer *buffers[] = {&writer->voids,
                                &writer->outgoing.record,
                                &writer->outgoing.outcomes,
                                &writer->outgoing.handles,
                                &writer->ends.settled,
                                &writer->ends.released,
                                &writer->ends.inserted,
                                &writer->ends.details};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_free(buffers[i]);
    }
}

static void start_waiting(struct writer *writer) {
    if (!writer->noted_since) {
        writer->noted_since = clock_steady();
    }
}

void writer_note_ends(struct writer *writer, const claim_handle *handles, size_t count,
                      bool settles) {
    uint32_t end_count = claims_end(&writer->mirror->claims, handles, count, settles);
    if (end_count > 0) {
        writer->counts[COUNTER_NEW] += settles ? end_count : 0;
        start_waiting(writer);
    }
}

void writer_note_forgotten(struct writer *writer, uint64_t count) {
    if (count > 0) {
        writer->counts[COUNTER_FORGOTTEN] += count;
        start_waiting(writer);
    }
}

static void store_void_item(char *item, uint64_t id, uint32_t sequence) {
    store_u64(item, id);
    store_u32(item + sizeof id, sequence);
}

void writer_note_dead(struct writer *writer, const struct owner *owner) {
    const struct segment *open = &writer->mirror->open;
    for (size_t i = 0; i < segment_worker_count(open); i++) {
        const struct worker_state *worker = segment_worker(open, i);
        if (worker->held_count > 0 &&
            owner_takes_for_dead(owner, worker, store_now(writer->mirror->store))) {
            char *item = buffer_extend(&writer->voids, VOID_ITEM_SIZE);
            store_void_item(item, worker->id, worker->sequence);
            start_waiting(writer);
        }
    }
}

int64_t writer_lease_age(const struct writer *writer) {
    const struct mirror *mirror = writer->mirror;
    return mirror->claims.open_count > 0 ? llabs(store_now(mirror->store) - writer->last_sent) : 0;
}

static bool has_counts(const struct writer *writer) {
    return memcmp(writer->counts, (uint64_t[COUNTER_COUNT]){0}, sizeof writer->counts) != 0;
}

static void add_counts(const struct writer *writer, struct buffer *record) {
    char items[sizeof writer->counts];
    size_t size = 0;
    for (uint64_t counter = 0; counter < COUNTER_COUNT; counter++) {
        if (writer->counts[counter] > 0) {
            store_u64(items + size, writer->counts[counter] * COUNTER_COUNT + counter);
            size += sizeof(uint64_t);
        }
    }
    record_add_items(record, OP_COUNT, (struct span){items, size});
}

// Only a record with ONLY_NOTES inserts the lines whose claims are gone, since a guard that fails
// cancels all that follows it.
char *writer_begin(struct writer *writer, enum operation_kind kind, size_t count) {
    struct mirror *mirror = writer->mirror;
    struct outgoing *outgoing = &writer->outgoing;
    struct buffer *record = &outgoing->record;
    outgoing->sequence += outgoing->sequence == UINT32_MAX ? 2 : 1; // 0 means none so far
    outgoing->kind = kind;
    outgoing->is_essential = !operation_has_digests(kind) || count == 0;
    record->size = 0;
    record_begin(record, &(struct record_header){outgoing->sequence, mirror->claims.worker, 0,
                                                 mirror->open.id});

    claims_list_ends(&mirror->claims, &mirror->open, kind == ONLY_NOTES, &writer->ends);
    record_add_items(record, OP_SETTLE, buffer_span(&writer->ends.settled));
    record_add_items(record, OP_RELEASE, buffer_span(&writer->ends.released));
    writer->sent_void_size = MIN(writer->voids.size, MOST_VOID_BYTES);
    record_add_items(record, OP_VOID, (struct span){writer->voids.data, writer->sent_void_size});
    add_counts(writer, record);
    if (writer->ends.inserted.size > 0) {
        store_u64(record_add(record, OP_GUARD, 1), mirror->open.totals.forget_serial);
        record_add_items(record, OP_INSERT, buffer_span(&writer->ends.inserted));
    }
    return record_add(record, kind, count);
}

static void drop_sent_notes(struct writer *writer) {
    struct buffer *voids = &writer->voids;
    if (writer->sent_void_size > 0) {
        voids->size -= writer->sent_void_size;
        memmove(voids->data, voids->data + writer->sent_void_size, voids->size);
    }
    memset(writer->counts, 0, sizeof writer->counts);
    if (writer->mirror->claims.ended.size + voids->size == 0) {
        writer->noted_since = 0;
    }
}

bool writer_send(struct writer *writer, struct error *error) {
    struct mirror *mirror = writer->mirror;
    struct span details = buffer_span(&writer->ends.details);
    if (details.size > 0 &&
        !scheme_of(mirror->settings)->store_details(mirror->store, details, error)) {
        return false;
    }
    if (!mirror_append(mirror, &writer->outgoing, error)) {
        return false;
    }
    claims_retire(&mirror->claims, &mirror->open, writer->outgoing.is_applied);
    if (writer->outgoing.is_applied) {
        const struct worker_state *self = segment_find_worker(&mirror->open, mirror->claims.worker);
        writer->last_sent = self ? self->last_seen : 0;
        drop_sent_notes(writer);
    }
    return true;
}

bool writer_announce(struct writer *writer, enum operation_kind kind, struct error *error) {
    struct conflicts conflicts = {0};
    do {
        char *item = writer_begin(writer, kind, kind == OP_VOID);
        if (kind == OP_VOID) {
            store_void_item(item, writer->mirror->claims.worker, writer->outgoing.sequence);
        }
        if (!writer_send(writer, error)) {
            return false;
        }
        if (writer->outgoing.is_applied) {
            return true;
        }
    } while (retry_after_conflict(writer->mirror->store->retry, &conflicts, error));
    return false;
}

// A record that counts shuts out all our earlier ones that may still be on their way. So after one,
// no further stray claim can turn up.
bool writer_flush(struct writer *writer, struct error *error) {
    struct mirror *mirror = writer->mirror;
    do {
        if (!writer_announce(writer, ONLY_NOTES, error)) {
            return false;
        }
        if (mirror->may_have_strays) {
            mirror->may_have_strays = false;
            claims_release_strays(&mirror->claims, &mirror->open);
        }
        if (mirror->claims.ended.size > 0) {
            start_waiting(writer);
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
    if (writer->outgoing.sequence == 0) {
        mirror->may_have_strays = false;
    }
    if (mirror->may_have_strays || claims_mislead_lookups(&mirror->claims, &mirror->open)) {
        return writer_flush(writer, error);
    }
    return true;
}

bool writer_leave(struct writer *writer, struct error *error) {
    if (writer->noted_since && !writer_flush(writer, error)) {
        return false;
    }
    bool is_unknown = writer->outgoing.sequence == 0 && !has_counts(writer);
    if (!is_unknown && !writer_announce(writer, OP_VOID, error)) {
        return false;
    }
    claims_free(&writer->mirror->claims);
    return true;
}
