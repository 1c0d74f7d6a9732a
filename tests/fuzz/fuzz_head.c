// A stored root, and heads of all three formats, that hold anything at all. Their checksums are
// made good, and so are the parts that they name, so that only the checks of sizes and places stand
// between them and the engine.
#include "bloom/sorted_run.h"
#include "filter/copy.h"
#include "fuzz/exercise.h"
#include "unit/old_formats.h"

#define LARGEST_PARTS (256 * KIB)
#define AFTER_SHARD_NUMBER 12
#define WINDOW (100000000 * SECOND) // so long that its epochs are small numbers

// Places in a head of format 1.
#define LOG_SUM_OFFSET 68
#define FORGOTTEN_CHECKSUM_OFFSET 88

static void try_root(struct span input) {
    struct settings settings;
    struct buffer record = {0};
    requested_for_new_filter(&(struct requested_settings){0}, &settings, &(struct error){0});
    settings.id = 1;
    settings.created = 0;
    root_encode(&settings, &record);
    overlay(&record, input, 0);
    if (record.size > ROOT_SIZE) {
        struct span params = span_after(buffer_span(&record), ROOT_SIZE);
        size_t size = ROOT_SIZE - sizeof(uint64_t);
        store_u64(record.data + size,
                  checksum_of((struct span){record.data, size}) ^ checksum_of(params));
    }
    if (root_decode(buffer_span(&record), &settings, &(struct error){0})) {
        struct buffer again = {0};
        root_encode(&settings, &again);
        assert(again.size <= record.size);
        assert(settings.format < 3 ||
               memcmp(again.data, record.data, ROOT_SIZE - sizeof(uint64_t)) == 0);
        assert(settings.scheme != SCHEME_BLOCKED ||
               (settings.key_bits >= MIN_KEY_BITS && settings.key_bits <= MAX_KEY_BITS));
        buffer_free(&again);
    }
    buffer_free(&record);
}

// A good head and its filter's settings.
struct sample {
    struct settings settings;
    struct buffer record;
};

static struct sample make_sample(uint32_t format, int64_t window) {
    struct client client;
    struct settings *settings = &client.filter.settings;
    bool ok = client_create(&client, NULL, (struct settings){.window = window}, 1) &&
              exercise_writing(&client, 0);
    assert(ok);
    struct old_shard old = old_shard_make(settings, 0, (struct old_filter){MIN(format, 2), 6, 1},
                                          &client.work, clock_wall());
    struct sample sample = {*settings, old.head};
    for (size_t i = 0; i < COUNT_OF(old.parts); i++) {
        buffer_free(&old.parts[i]);
    }
    if (format == FORMAT_VERSION) {
        const struct head *runs = &engine_cache(client.engine)->shards[0].head;
        struct head head = {.next_part = runs->next_part + 1};
        head_add(&head, (struct part){runs->next_part, KIND_BLOOM, .group_count = 1, .count = 1,
                                      .size = 64, .epoch = runs->parts[0].epoch});
        for (uint32_t i = 0; i < runs->count; i++) {
            head_add(&head, runs->parts[i]);
        }
        head_encode(&head, settings, 0, &sample.record);
        head_free(&head);
    }
    client_close(&client);
    return sample;
}

// A run gets entries from the start of its range, if so many fit there. All else is zeros.
static char *make_bytes(struct part *part) {
    if (part->kind != KIND_RUN || (part->count - 1ULL) >> (part->key_bits - part->depth) > 0) {
        return pages_allocate(part->size + PART_PADDING);
    }
    uint64_t *entries = allocate(part->count, sizeof *entries);
    for (uint64_t i = 0; i < part->count; i++) {
        entries[i] = part->first | i << (64 - part->key_bits) | (i < part->removal_count);
    }
    char *bytes = sorted_run_encode(part, entries, part->count);
    free(entries);
    return bytes;
}

static bool store_part(struct store *store, struct commit *commit, struct part *part,
                       struct buffer *record, struct error *error) {
    char *bytes = make_bytes(part);
    if (part->kind == KIND_LOG) {
        uint64_t count = (part->size - LOG_HEADER_SIZE) / LOG_ENTRY_SIZE;
        store_u64(record->data + LOG_SUM_OFFSET, count * count);
    } else if (part->kind == KIND_LIST) {
        store_u64(record->data + FORGOTTEN_CHECKSUM_OFFSET,
                  checksum_of((struct span){bytes, part->size}));
    }
    struct write write = whole_part(part->number, (struct span){bytes, part->size});
    commit->writes = &write;
    commit->write_count = 1;
    bool ok = store_commit(store, commit, 1, error);
    commit->write_count = 0;
    pages_free(bytes, part->size + PART_PADDING);
    return ok;
}

static void store_shard(struct client *client, struct head *head, struct buffer *record) {
    const struct settings *settings = &client->filter.settings;
    struct head_read read = {0};
    bool ok = store_read_heads(client->filter.store, &read, 1, &client->error);
    struct commit commit = {0, read.stamp, .head = buffer_span(&read.record)};
    for (uint32_t i = 0; ok && i < head->count; i++) {
        ok = store_part(client->filter.store, &commit, &head->parts[i], record, &client->error);
    }
    store_u64(record->data, settings->id);
    remake_checksum(record);
    if (head->format == FORMAT_VERSION) {
        head_encode(head, settings, 0, record);
    }
    commit.head = buffer_span(record);
    ok = ok && store_commit(client->filter.store, &commit, 1, &client->error);
    assert(ok && commit.is_done);
    buffer_free(&read.record);
}

static void exercise(struct client *client) {
    struct filter copy = {.store = local_store_open(NULL, true, &client->retry)};
    filter_copy(&client->filter, &copy, &client->error);
    store_close(copy.store);
    if (!exercise_reading(client) || !exercise_writing(client, 3)) {
        filter_check(&client->filter, true, &(struct check){0}, &client->error);
    }
}

// Most inputs are refused at once, which saves making a filter for them.
static void try_head(struct span input, uint32_t format, bool has_window) {
    static struct sample samples[FORMAT_VERSION][2];
    struct sample *sample = &samples[format - 1][has_window];
    if (sample->record.size == 0) {
        *sample = make_sample(format, has_window * WINDOW);
    }
    struct buffer record = {0};
    struct head head;
    buffer_append(&record, sample->record.data, sample->record.size);
    overlay(&record, input, AFTER_SHARD_NUMBER);
    bool ok = format == FORMAT_VERSION
                  ? head_decode(buffer_span(&record), &sample->settings, 0, &head)
                  : old_head_decode(buffer_span(&record), &sample->settings, 0, &head, NULL);
    assert(ok || input.size > 0);
    uint64_t size = 0;
    for (uint32_t i = 0; ok && i < head.count; i++) {
        size += head.parts[i].size + head.parts[i].count;
    }
    if (ok && size <= LARGEST_PARTS) {
        struct client client;
        ok = client_create(&client, NULL, (struct settings){.window = sample->settings.window}, 1);
        assert(ok);
        store_shard(&client, &head, &record);
        client.filter.settings.format = format;
        exercise(&client);
        client_close(&client);
    }
    head_free(&head);
    buffer_free(&record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    setenv("TMPDIR", "/dev/shm", 1);
    if (size > 0) {
        struct span input = {(const char *)data + 1, size - 1};
        if (data[0] % 4 == 0) {
            try_root(input);
        } else {
            try_head(input, data[0] % 4, data[0] & 4);
        }
    }
    return 0;
}
