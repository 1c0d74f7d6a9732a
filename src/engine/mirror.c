#include "engine/mirror.h"

#include <assert.h>

void mirror_free(struct mirror *mirror) {
    segment_free(&mirror->open);
    segment_free(&mirror->sealed);
    entries_free(&mirror->known_claims);
    buffer_free(&mirror->read_buffer);
}

size_t mirror_memory(const struct mirror *mirror) {
    return segment_memory(&mirror->open) + segment_memory(&mirror->sealed) +
           entries_memory(&mirror->known_claims);
}

static bool fail_journal_damaged(const struct mirror *mirror, struct error *error) {
    return fail_part_damaged(error, mirror->settings, journal_shard(mirror->settings), 0);
}

static void drop_sealed(struct mirror *mirror) {
    segment_free(&mirror->sealed);
    mirror->must_check_seal = false;
    mirror->fold_count++;
}

// Nobody seals a segment before the last one is folded, so that one can go.
static void enter_next_segment(struct mirror *mirror) {
    if (mirror_has_sealed(mirror)) {
        drop_sealed(mirror);
    }
    mirror->sealed = mirror->open;
    mirror->sealed_end = mirror->cursor;
    struct buffer checkpoint = {0};
    struct journal_head head = checkpoint_make(&mirror->sealed, &checkpoint);
    bool ok = checkpoint_replay(&head, buffer_span(&checkpoint), mirror->settings, &mirror->open);
    assert(ok && mirror->open.held_count == mirror->sealed.held_count);
    (void)ok;
    buffer_free(&checkpoint);
    mirror->open.folder = mirror->sealed.folder;
    mirror->open.folder_seen = mirror->sealed.folder_seen;
    mirror->cursor = segment_start(head.first);
    mirror->must_check_seal = true;
    mirror->move_count++;
}

static bool replay_tail(struct mirror *mirror, struct span tail, bool *is_broken,
                        struct error *error) {
    struct outgoing *outgoing = mirror->awaited;
    while (tail.size > 0 && !segment_is_sealed(&mirror->open)) {
        struct span record = {tail.data, record_size(tail)};
        struct record_header header;
        record_read(record, &header);
        bool is_awaited =
            outgoing && header.worker == mirror->worker && header.sequence == outgoing->sequence;
        enum replay replay =
            segment_replay(&mirror->open, record, is_awaited ? outgoing->outcomes : NULL);
        if (replay == REPLAY_MALFORMED) {
            return fail_journal_damaged(mirror, error);
        }
        if ((*is_broken = replay == REPLAY_LACKS_ENTRIES)) {
            break;
        }
        if (is_awaited) {
            outgoing->was_read = true;
            outgoing->is_applied |= replay == REPLAY_APPLIED;
        }
        tail = span_after(tail, record.size);
    }
    return true;
}

static bool read_on(struct mirror *mirror, struct outgoing *outgoing, bool *is_broken,
                    struct error *error) {
    struct exchange exchange = {.buffer = &mirror->read_buffer};
    if (outgoing) {
        exchange = (struct exchange){.record = outgoing->record,
                                     .is_essential = outgoing->is_essential,
                                     .seals = outgoing->seals,
                                     .buffer = &mirror->read_buffer};
    }
    for (bool goes_on = true; goes_on;) {
        exchange.cursor = mirror->cursor;
        if (!store_exchange(mirror->store, &exchange, error)) {
            return false;
        }
        if ((*is_broken = exchange.is_broken)) {
            return true;
        }
        mirror->cursor = exchange.cursor;
        bool ok = replay_tail(mirror, exchange.tail, is_broken, error);
        if (!ok || *is_broken) {
            return ok;
        }
        bool has_ended = segment_is_sealed(&mirror->open);
        if (has_ended) {
            enter_next_segment(mirror);
        }
        if (exchange.tail.size > 0 && mirror->on_growth) {
            mirror->on_growth(mirror->context);
        }
        if (exchange.is_appended) {
            exchange =
                (struct exchange){.buffer = &mirror->read_buffer, .has_more = exchange.has_more};
        }
        goes_on = outgoing ? exchange.has_more && !has_ended && !outgoing->was_read
                           : exchange.has_more || has_ended;
    }
    return true;
}

static bool read_head(struct mirror *mirror, struct journal_head *head, struct error *error) {
    struct head_read read = {.shard = journal_shard(mirror->settings)};
    bool ok = store_read_heads(mirror->store, &read, 1, error);
    mirror->head_stamp = read.stamp;
    if (ok && read.record.size > 0) {
        ok = journal_head_decode(buffer_span(&read.record), mirror->settings, head, error);
    } else if (ok && (mirror->exists || !mirror->is_optional)) {
        ok = fail_head_damaged(error, mirror->settings, read.shard, "missing");
    }
    buffer_free(&read.record);
    return ok;
}

// Reads the checkpoint, or only its end, and sees that the segment after the first is there.
static bool read_parts(struct mirror *mirror, const struct journal_head *head,
                       struct buffer *checkpoint, bool *is_broken, struct error *error) {
    uint32_t shard = journal_shard(mirror->settings);
    char bytes[2];
    struct range_read reads[] = {
        {shard, segment_part(head->first + 1), SEGMENT_HEADER_SIZE - 1, 1, &bytes[0], false},
        {shard, checkpoint_part(head->first), head->checkpoint_size - 1, 1, &bytes[1], false},
    };
    if (checkpoint) {
        reads[1].offset = 0;
        reads[1].size = head->checkpoint_size;
        reads[1].data = buffer_extend(checkpoint, head->checkpoint_size);
    }
    bool ok = store_read_ranges(mirror->store, reads, 1 + (head->checkpoint_size > 0), error);
    *is_broken = reads[0].is_short || reads[1].is_short;
    return ok;
}

static bool try_load(struct mirror *mirror, bool *is_broken, struct error *error) {
    struct journal_head head = {0};
    segment_free(&mirror->open);
    drop_sealed(mirror);
    mirror->move_count++;
    if (!read_head(mirror, &head, error)) {
        return false;
    }
    if (!(mirror->exists = mirror->head_stamp != 0)) {
        return true;
    }
    struct buffer checkpoint = {0};
    bool ok = read_parts(mirror, &head, &checkpoint, is_broken, error);
    *is_broken =
        *is_broken || !ok ||
        !checkpoint_replay(&head, buffer_span(&checkpoint), mirror->settings, &mirror->open);
    buffer_free(&checkpoint);
    mirror->cursor = segment_start(head.first);
    return ok && (*is_broken || read_on(mirror, NULL, is_broken, error));
}

// A fold may delete a part between the reads of the head and of it, but not twice under one stamp.
bool mirror_load(struct mirror *mirror, struct error *error) {
    uint64_t doubted_stamp = 0;
    struct conflicts conflicts = {0};
    do {
        bool is_broken = false;
        if (!try_load(mirror, &is_broken, error)) {
            mirror->cursor =
                (struct journal_cursor){segment_part(0), SEGMENT_HEADER_SIZE, 0}; // is nowhere
            return false;
        }
        if (!is_broken) {
            return true;
        }
        if (mirror->head_stamp == doubted_stamp) {
            return fail_journal_damaged(mirror, error);
        }
        doubted_stamp = mirror->head_stamp;
    } while (retry_after_conflict(mirror->store->retry, &conflicts, error));
    return false;
}

static void note_known_claims(struct mirror *mirror) {
    const struct segment *open = &mirror->open;
    for (uint32_t i = 0; !mirror->has_unknown_claims && i < open->entries.count; i++) {
        if (entry_awaits(open, &open->entries.items[i], mirror->worker)) {
            entries_add(&mirror->known_claims, open->entries.items[i]);
        }
    }
    mirror->has_unknown_claims = true;
}

bool mirror_reload(struct mirror *mirror, struct error *error) {
    note_known_claims(mirror);
    // Claims that turn up from here on are released, so their lines must not be delivered.
    if (mirror->awaited && mirror->awaited->claims) {
        mirror->awaited = NULL;
    }
    return mirror_load(mirror, error);
}

static bool check_seal(struct mirror *mirror, bool *is_broken, struct error *error) {
    struct exchange exchange = {.cursor = mirror->sealed_end, .buffer = &mirror->read_buffer};
    bool ok = store_exchange(mirror->store, &exchange, error);
    *is_broken = exchange.is_broken;
    mirror->must_check_seal &= mirror->cursor.offset == SEGMENT_HEADER_SIZE;
    return ok;
}

bool mirror_check(struct mirror *mirror, struct error *error) {
    struct journal_head head = {0};
    if (!mirror->exists) {
        return mirror_load(mirror, error);
    }
    if (!read_head(mirror, &head, error)) {
        return false;
    }
    if (mirror_has_sealed(mirror) && head.id == mirror->open.id) {
        entries_reuse(&mirror->open.entries, &mirror->sealed.entries);
        drop_sealed(mirror);
    }
    const struct segment *first = mirror_has_sealed(mirror) ? &mirror->sealed : &mirror->open;
    bool is_broken = head.first != first->number || head.id != first->id;
    return (is_broken || read_parts(mirror, &head, NULL, &is_broken, error)) &&
           (is_broken || !mirror_has_sealed(mirror) || check_seal(mirror, &is_broken, error)) &&
           (!is_broken || mirror_reload(mirror, error));
}

// A server that goes back in time can lose a seal and keep the empty segment after it. Once that
// has a record, the seal cannot go without the record, which the cursor would show.
static bool follow(struct mirror *mirror, struct outgoing *outgoing, struct error *error) {
    bool is_broken = false;
    if (!read_on(mirror, outgoing, &is_broken, error)) {
        return false;
    }
    if (is_broken) {
        return mirror_reload(mirror, error);
    }
    return !mirror->must_check_seal || mirror->cursor.offset == SEGMENT_HEADER_SIZE ||
           mirror_check(mirror, error);
}

bool mirror_poll(struct mirror *mirror, struct error *error) {
    return !mirror->exists || follow(mirror, NULL, error);
}

bool mirror_append(struct mirror *mirror, struct outgoing *outgoing, struct error *error) {
    assert(mirror->exists && outgoing->record->size <= MAX_APPENDED_SIZE);

    mirror->awaited = outgoing;
    bool ok = follow(mirror, outgoing, error);
    mirror->awaited = NULL;
    if (!ok) {
        note_known_claims(mirror);
        return false;
    }
    const struct worker_state *self = segment_find_worker(&mirror->open, mirror->worker);
    outgoing->is_applied |= self && self->sequence == outgoing->sequence;
    return true;
}
