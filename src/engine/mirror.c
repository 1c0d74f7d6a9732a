#include "engine/mirror.h"

void mirror_free(struct mirror *mirror) {
    segment_free(&mirror->open);
    segment_free(&mirror->sealed);
    claims_free(&mirror->claims);
    buffer_free(&mirror->read_buffer);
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
    claims_leave_segment(&mirror->claims, &mirror->open);
    mirror->sealed = mirror->open;
    mirror->sealed_end = mirror->cursor;
    segment_init_next(&mirror->open, &mirror->sealed);
    mirror->cursor = segment_start(mirror->open.number);
    mirror->must_check_seal = true;
    mirror->move_count++;
}

static enum replay replay_awaited(struct mirror *mirror, struct span record) {
    struct outgoing *outgoing = mirror->awaited;
    uint32_t first = mirror->open.entries.count;
    enum replay replay = segment_replay(&mirror->open, record, &outgoing->outcomes);
    outgoing->was_read = true;
    if (replay == REPLAY_APPLIED) {
        outgoing->is_applied = true;
        if (outgoing->kind == OP_CLAIM) {
            claims_take(&mirror->claims, &mirror->open, first, &outgoing->handles);
        }
    }
    return replay;
}

static bool replay_tail(struct mirror *mirror, struct span tail, struct error *error) {
    segment_reserve(&mirror->open, tail.size);
    while (tail.size > 0 && !segment_is_sealed(&mirror->open)) {
        struct span record = {tail.data, record_size(tail)};
        struct record_header header;
        record_read(record, &header);
        tail = span_after(tail, record.size);
        bool is_awaited = mirror->awaited && header.worker == mirror->claims.worker &&
                          header.sequence == mirror->awaited->sequence;
        enum replay replay = is_awaited ? replay_awaited(mirror, record)
                                        : segment_replay(&mirror->open, record, NULL);
        if (replay == REPLAY_MALFORMED) {
            return fail_journal_damaged(mirror, error);
        }
    }
    return true;
}

// Without a record, it reads to the journal's end. With one, it appends that, and reads until it
// has met either the record or a seal. In this file, `is_broken` means that the mirror cannot go
// on, and the journal must be read anew.
static bool read_on(struct mirror *mirror, struct outgoing *outgoing, bool *is_broken,
                    struct error *error) {
    struct exchange exchange = {.buffer = &mirror->read_buffer};
    if (outgoing) {
        exchange.record = &outgoing->record;
        exchange.is_essential = outgoing->is_essential;
        exchange.seals = outgoing->kind == OP_SEAL;
    }
    for (bool goes_on = true; goes_on;) {
        exchange.cursor = mirror->cursor;
        if (!store_exchange(mirror->store, &exchange, error)) {
            return false;
        }
        if (exchange.is_broken) {
            *is_broken = true;
            return true;
        }
        mirror->cursor = exchange.cursor;
        if (!replay_tail(mirror, exchange.tail, error)) {
            return false;
        }
        bool has_ended = segment_is_sealed(&mirror->open);
        if (has_ended) {
            enter_next_segment(mirror);
        }
        if (exchange.tail.size > 0 && mirror->on_growth) {
            mirror->on_growth(mirror->context);
        }
        goes_on = outgoing ? exchange.has_more && !has_ended && !outgoing->was_read
                           : exchange.has_more || has_ended;
        if (exchange.is_appended) {
            exchange = (struct exchange){.buffer = &mirror->read_buffer};
        }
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
    *is_broken = (reads[0].is_short && !mirror->salvages) || reads[1].is_short;
    return ok;
}

static bool try_load(struct mirror *mirror, bool *is_broken, struct error *error) {
    struct journal_head head = {0};
    claims_leave_segment(&mirror->claims, &mirror->open);
    segment_free(&mirror->open);
    drop_sealed(mirror);
    mirror->move_count++;
    if (!read_head(mirror, &head, error)) {
        return false;
    }
    mirror->exists = mirror->head_stamp != 0;
    if (!mirror->exists) {
        return true;
    }
    struct buffer checkpoint = {0};
    bool ok = read_parts(mirror, &head, &checkpoint, is_broken, error);
    if (ok && !*is_broken) {
        *is_broken =
            !checkpoint_replay(&head, buffer_span(&checkpoint), mirror->settings, &mirror->open);
    }
    buffer_free(&checkpoint);
    mirror->cursor = segment_start(head.first);
    return ok && (*is_broken || read_on(mirror, NULL, is_broken, error));
}

// Under one stamp, a server that goes back in time can break one load, and a fold that deletes a
// part can break the next. So only a third failure shows damage.
bool mirror_load(struct mirror *mirror, struct error *error) {
    // If the awaited claims turn up, they are strays, and their lines must not be delivered.
    mirror->may_have_strays = true;
    if (mirror->awaited && mirror->awaited->kind == OP_CLAIM) {
        mirror->awaited = NULL;
    }
    uint64_t doubted_stamps[2] = {0};
    struct conflicts conflicts = {0};
    do {
        bool is_broken = false;
        if (!try_load(mirror, &is_broken, error)) {
            // No segment continues at this cursor, so the next exchange loads again.
            mirror->cursor = (struct journal_cursor){segment_part(0), SEGMENT_HEADER_SIZE, 0};
            return false;
        }
        if (!is_broken) {
            return true;
        }
        if (mirror->head_stamp == doubted_stamps[0] && mirror->head_stamp == doubted_stamps[1]) {
            return fail_journal_damaged(mirror, error);
        }
        doubted_stamps[conflicts.count % 2] = mirror->head_stamp;
    } while (retry_after_conflict(mirror->store->retry, &conflicts, error));
    return false;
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
        entries_inherit(&mirror->open.entries, &mirror->sealed.entries,
                        mirror->sealed.entries.count - mirror->sealed.carried_count);
        drop_sealed(mirror);
    }
    const struct segment *first = mirror_has_sealed(mirror) ? &mirror->sealed : &mirror->open;
    bool is_broken = head.first != first->number || head.id != first->id;
    if (!is_broken && !read_parts(mirror, &head, NULL, &is_broken, error)) {
        return false;
    }
    if (!is_broken && mirror_has_sealed(mirror) && !check_seal(mirror, &is_broken, error)) {
        return false;
    }
    return !is_broken || mirror_load(mirror, error);
}

// A server that goes back in time can lose a seal and keep the empty segment after it. Once that
// has a record, the seal cannot go without the record, which the cursor would show.
static bool follow(struct mirror *mirror, struct outgoing *outgoing, struct error *error) {
    bool is_broken = false;
    if (!read_on(mirror, outgoing, &is_broken, error)) {
        return false;
    }
    if (is_broken) {
        return mirror_load(mirror, error);
    }
    return !mirror->must_check_seal || mirror->cursor.offset == SEGMENT_HEADER_SIZE ||
           mirror_check(mirror, error);
}

bool mirror_poll(struct mirror *mirror, struct error *error) {
    int64_t start = clock_steady();
    if (mirror->exists && !follow(mirror, NULL, error)) {
        return false;
    }
    mirror->complete_at = start;
    return true;
}

bool mirror_append(struct mirror *mirror, struct outgoing *outgoing, struct error *error) {
    buffer_extend(&outgoing->record, JOURNAL_CHECKSUM_SIZE); // the store fills it in
    assert(mirror->exists && outgoing->record.size <= MAX_APPENDED_SIZE);
    outgoing->was_read = outgoing->is_applied = false;
    outgoing->outcomes.size = outgoing->handles.size = 0;

    int64_t start = clock_steady();
    mirror->awaited = outgoing;
    bool ok = follow(mirror, outgoing, error);
    mirror->awaited = NULL;
    if (!ok) {
        mirror->may_have_strays = true;
        return false;
    }
    const struct worker_state *self = segment_find_worker(&mirror->open, mirror->claims.worker);
    outgoing->is_applied |= self && self->sequence == outgoing->sequence;
    if (outgoing->is_applied) {
        mirror->complete_at = start;
    }
    return true;
}
