#include "journal/checkpoint.h"

#include "base/clock.h"
#include "base/memory.h"

#include <assert.h>
#include <stdlib.h>

#define MAX_CHECKPOINT_SIZE (80 * MIB)

// A worker without claims is carried for this long, so that it can learn whether its last record
// counted even after the segment is gone.
#define IDLE_WORKER_LIFE (60 * SECOND)

void journal_head_encode(const struct journal_head *head, const struct settings *settings,
                         struct buffer *record) {
    record->size = 0;
    put_u64(record, settings->id);
    put_u32(record, head->first);
    put_u64(record, head->id);
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        put_u64(record, head->totals.counts[i]);
    }
    put_u64(record, head->totals.forget_serial);
    put_u32(record, head->checkpoint_size);
    put_checksum(record);
}

bool journal_head_decode(struct span record, const struct settings *settings,
                         struct journal_head *head, struct error *error) {
    struct cursor cursor = {0};
    bool ok = cursor_open(record, &cursor) && take_u64(&cursor) == settings->id;
    head->first = take_u32(&cursor);
    head->id = take_u64(&cursor);
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        head->totals.counts[i] = take_u64(&cursor);
    }
    head->totals.forget_serial = take_u64(&cursor);
    head->checkpoint_size = take_u32(&cursor);
    return (ok && !cursor.is_overrun && cursor.rest.size == 0 && head->first < INT32_MAX / 4 &&
            head->checkpoint_size <= MAX_CHECKPOINT_SIZE) ||
           fail_head_damaged(error, settings, journal_shard(settings), "malformed");
}

static bool is_carried(const struct segment *sealed, const struct worker_state *worker) {
    return !worker->is_void && (worker->held_count > 0 ||
                                llabs(sealed->folder_seen - worker->last_seen) < IDLE_WORKER_LIFE);
}

// Writes a record for each worker, with room for its claims, and notes where that is.
static void lay_out(const struct segment *sealed, struct buffer *checkpoint, size_t *places) {
    for (size_t i = 0; i < segment_worker_count(sealed); i++) {
        const struct worker_state *worker = segment_worker(sealed, i);
        if (is_carried(sealed, worker)) {
            record_begin(checkpoint, &(struct record_header){worker->sequence, worker->id,
                                                             worker->last_seen, sealed->next_id});
            const char *items = record_add(checkpoint, OP_CLAIM, worker->held_count);
            places[i] = (size_t)(items - checkpoint->data);
            buffer_extend(checkpoint, JOURNAL_CHECKSUM_SIZE);
        }
    }
}

// Open claims are mostly near the end.
static uint32_t first_live_claim(const struct segment *segment) {
    uint32_t position = segment->entries.count;
    for (uint32_t left = segment->held_count; left > 0;) {
        left -= entry_holder(segment, &segment->entries.items[--position]) != NULL;
    }
    return position;
}

struct journal_head checkpoint_make(const struct segment *sealed, struct buffer *checkpoint) {
    assert(segment_is_sealed(sealed));
    size_t *places = allocate(segment_worker_count(sealed), sizeof *places);
    checkpoint->size = 0;
    lay_out(sealed, checkpoint, places);
    for (uint32_t i = first_live_claim(sealed); i < sealed->entries.count; i++) {
        const struct entry *entry = &sealed->entries.items[i];
        if (entry_holder(sealed, entry)) {
            struct digest digest = entry_digest(entry);
            store_digest_item(checkpoint->data + places[entry->tag], &digest, entry->is_forgotten);
            places[entry->tag] += DIGEST_ITEM_SIZE;
        }
    }
    checkpoint->size = 0;
    for (size_t i = 0; i < segment_worker_count(sealed); i++) {
        if (places[i] > 0) {
            size_t start = checkpoint->size;
            checkpoint->size = places[i];
            record_end(checkpoint, start);
        }
    }
    free(places);
    return (struct journal_head){sealed->number + 1, sealed->next_id, sealed->totals,
                                 (uint32_t)checkpoint->size};
}

bool checkpoint_replay(const struct journal_head *head, struct span checkpoint,
                       const struct settings *settings, struct segment *segment) {
    segment_init(segment, settings, head->first, head->id, &head->totals);
    if (!records_are_intact(checkpoint)) {
        return false;
    }
    while (checkpoint.size > 0) {
        struct span record = {checkpoint.data, record_size(checkpoint)};
        if (segment_replay(segment, record, NULL) != REPLAY_APPLIED || segment_is_sealed(segment)) {
            return false;
        }
        checkpoint = span_after(checkpoint, record.size);
    }
    segment->carried_count = segment->entries.count;
    segment->size = 0;
    segment->first_time = 0;
    return true;
}
