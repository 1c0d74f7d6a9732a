// A journal's records, head and checkpoint that hold anything at all, with good checksums.
#include "fuzz/exercise.h"

#include <sys/param.h>

#define PREFIX_SIZE 3

// Takes a record off the input: a byte each for its worker, its time and its size, and operations.
static void take_record(struct span *input, uint64_t segment_id, uint32_t sequence,
                        struct buffer *bytes) {
    const uint8_t *prefix = (const uint8_t *)input->data;
    size_t size = MIN(prefix[2], input->size - PREFIX_SIZE);
    int64_t time = prefix[1] < 240 ? prefix[1] * SECOND : (int64_t)(1ULL << (prefix[1] - 192)) / 2;
    size_t start = bytes->size;
    record_begin(bytes, &(struct record_header){sequence - (prefix[0] >> 6), prefix[0] % 4,
                                                prefix[1] == 239 ? -1 : time,
                                                segment_id + (prefix[0] == 255)});
    buffer_append(bytes, input->data + PREFIX_SIZE, size);
    record_end(bytes, start);
    *input = span_after(*input, PREFIX_SIZE + size);
}

static void check_claims(const struct segment *segment) {
    uint32_t *counts = allocate(segment_worker_count(segment), sizeof *counts);
    uint32_t total = 0;
    for (uint32_t i = 0; i < segment->entries.count; i++) {
        const struct entry *entry = &segment->entries.items[i];
        assert(entry->shard < segment->settings->shard_count);
        assert(entry->state != ENTRY_SETTLED || entry->tag < segment_epoch_count(segment));
        if (entry_holder(segment, entry)) {
            assert(entries_find(&segment->entries, entry->fingerprint, entry->shard) == entry);
            counts[entry->tag]++;
            total++;
        }
    }
    for (size_t i = 0; i < segment_worker_count(segment); i++) {
        assert(segment_worker(segment, i)->held_count == counts[i]);
    }
    assert(segment->held_count == total);
    free(counts);
}

// The checkpoint must give each open claim to the same worker.
static void enter_next(struct segment *segment) {
    struct buffer checkpoint = {0};
    struct journal_head head = checkpoint_make(segment, &checkpoint);
    struct segment next;
    bool ok = checkpoint_replay(&head, buffer_span(&checkpoint), segment->settings, &next);
    assert(ok && next.held_count == segment->held_count);
    for (uint32_t i = 0; i < next.entries.count; i++) {
        const struct entry *carried = &next.entries.items[i];
        const struct entry *entry =
            entries_find(&segment->entries, carried->fingerprint, carried->shard);
        assert(entry_holder(segment, entry)->id == entry_holder(&next, carried)->id);
        assert(entry->is_forgotten == carried->is_forgotten);
    }
    buffer_free(&checkpoint);
    segment_free(segment);
    *segment = next;
}

static void try_replay(struct span input, const struct settings *settings) {
    struct segment segment = {settings, .id = 1};
    struct buffer record = {0};
    struct buffer outcomes = {0};
    for (uint32_t sequence = 4; input.size >= PREFIX_SIZE; sequence++) {
        record.size = 0;
        take_record(&input, segment.id, sequence, &record);
        segment_replay(&segment, buffer_span(&record), &outcomes);
        check_claims(&segment);
        if (segment_is_sealed(&segment)) {
            enter_next(&segment);
        }
    }
    segment_free(&segment);
    buffer_free(&record);
    buffer_free(&outcomes);
}

// Stores the records in the first segment or as its checkpoint, and lets an engine work on them.
static void try_stored(struct span input, struct settings settings, bool is_checkpoint) {
    struct client client;
    struct head_read read = {.shard = settings.shard_count};
    struct journal_head head;
    struct error *error = &client.error;
    bool ok = client_create(&client, NULL, settings, settings.shard_count) &&
              store_read_heads(client.filter.store, &read, 1, error) &&
              journal_head_decode(buffer_span(&read.record), &client.filter.settings, &head, error);
    assert(ok);
    struct span head_input = {input.data, is_checkpoint ? MIN(input.size, 56) : 0};
    input = span_after(input, head_input.size);
    struct buffer records = {0};
    struct buffer room = {0};
    struct exchange exchange = {segment_start(0), &records, .buffer = &room};
    for (uint32_t sequence = 4; input.size >= PREFIX_SIZE; sequence++) {
        records.size *= is_checkpoint;
        take_record(&input, head.id, sequence, &records);
        ok = is_checkpoint ||
             client.filter.store->operations->exchange(client.filter.store, &exchange, error);
        assert(ok);
    }
    if (is_checkpoint) {
        head.checkpoint_size = (uint32_t)records.size;
        journal_head_encode(&head, &client.filter.settings, &read.record);
        overlay(&read.record, head_input, sizeof(uint64_t));
        struct write write = whole_part(checkpoint_part(0), buffer_span(&records));
        struct commit commit = {read.shard, read.stamp, .head = buffer_span(&read.record), &write,
                                1};
        ok = store_commit(client.filter.store, &commit, 1, error);
        assert(ok);
    }
    if (exercise_reading(&client) && fold_journal(&client)) {
        exercise_writing(&client, 0);
    }
    buffer_free(&records);
    buffer_free(&room);
    buffer_free(&read.record);
    client_close(&client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    setenv("TMPDIR", "/dev/shm", 1);
    if (size > 0) {
        struct span input = {(const char *)data + 1, size - 1};
        struct settings settings = {
            .shard_count = 2, .capacity = 10, .window = data[0] & 1 ? 0 : 100 * SECOND};
        if (data[0] & 6) {
            try_replay(input, &settings);
        } else {
            try_stored(input, settings, data[0] & 8);
        }
    }
    return 0;
}
