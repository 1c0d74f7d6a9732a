// A stored root, head and log that hold anything at all, with their checksums made good, so that
// only the checks of sizes and offsets stand between them and the engine.
#include "bloom/sizing.h"
#include "unit/memory_store.h"

#define LARGEST_PARTS MIB

static void seal(struct buffer *record) {
    record->size -= sizeof(uint64_t);
    put_checksum(record);
}

// The input is laid over a good record, which gives the fuzzer a start.
static void overlay(struct buffer *record, struct span input, size_t from) {
    for (size_t i = 0; i < input.size; i++) {
        if (from + i + sizeof(uint64_t) == record->size) {
            buffer_append(record, "", 1);
        }
        record->data[from + i] = (char)(record->data[from + i] ^ input.data[i]);
    }
    seal(record);
}

static void try_root(struct span input) {
    struct settings settings = small_settings(SCHEME_BLOCKED, 0);
    struct buffer record = {0};
    root_encode(&settings, &record);
    overlay(&record, input, 0);
    if (root_decode(buffer_span(&record), &settings, &(struct error){0})) {
        struct buffer again = {0};
        root_encode(&settings, &again);
        assert(span_equal(buffer_span(&again), buffer_span(&record)));
        assert(sizing_full_size(&settings) > 0);
        buffer_free(&again);
    }
    buffer_free(&record);
}

// Gives a head that passes the parts that it describes. False if they would be too large.
static bool make_parts_agree(struct memory_store *memory, struct head *head) {
    struct memory_shard *shard = &memory->shards[0];
    struct buffer sizes = {0};
    list_parts(&memory->store.settings, head, &sizes);
    const struct part_size *parts = (struct part_size *)sizes.data;
    size_t total = 0;
    for (size_t i = 0; i < sizes.size / sizeof *parts; i++) {
        total += parts[i].size;
        if (total <= LARGEST_PARTS) {
            memory_write(&shard->parts[parts[i].part % MEMORY_PARTS],
                         &(struct write){WRITE_CREATE, .size = parts[i].size});
        }
    }
    buffer_free(&sizes);
    head->log.checksum =
        (uint64_t)head->log.count * head->log.count; // of entries that are all zero
    head->forgotten_checksum = checksum_of(buffer_span(&shard->parts[PART_FORGOTTEN]));
    head_encode(head, &memory->store.settings, 0, &shard->head);
    return total <= LARGEST_PARTS && head->next_part < MEMORY_PARTS / 2;
}

static void work(struct memory_store *memory, uint32_t first_url) {
    uint32_t urls[] = {first_url, first_url + 1, first_url + 2, first_url + 3, first_url + 4};
    struct worker worker;
    worker_start(&worker, memory);
    if (engine_audit(worker.engine, &worker.error) &&
        worker_judge(&worker, TASK_CLAIM, urls, COUNT_OF(urls))) {
        engine_mark_printed(worker.engine, COUNT_OF(urls));
        if (engine_tidy(worker.engine, &worker.error)) {
            worker_judge(&worker, TASK_FORGET, urls, 2);
            worker_judge(&worker, TASK_CLAIM, urls + 2, 3); // and dies with the claim
            worker_judge(&worker, TASK_CLAIM, (uint32_t[]){99, 98, 97}, 3);
        }
    }
    worker_kill(&worker);
}

static void try_head(struct span input, int64_t window) {
    struct memory_store *memory = memory_store_new(small_settings(SCHEME_BLOCKED, window));
    work(memory, 0);
    overlay(&memory->shards[0].head, input, sizeof(uint64_t) + sizeof(uint32_t));
    struct head head = {0};
    if (!head_decode(buffer_span(&memory->shards[0].head), &memory->store.settings, 0, &head,
                     &(struct error){0}) ||
        make_parts_agree(memory, &head)) {
        work(memory, 3);
    }
    head_free(&head);
    memory_store_free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 0) {
        struct span input = {(const char *)data + 1, size - 1};
        if (data[0] % 8 == 0) {
            try_root(input);
        } else {
            try_head(input, data[0] % 2 ? 0 : 3600 * SECOND);
        }
    }
    return 0;
}
