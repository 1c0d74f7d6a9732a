// A stored root, and heads of both formats, that hold anything at all. Their checksums are made
// good, so that only the checks of sizes and offsets stand between them and the engine.
#include "bloom/sizing.h"
#include "filter/format1.h"
#include "fuzz/exercise.h"

#define LAYER_RECORD_SIZE 48

#define LARGEST_PARTS MIB
#define AFTER_SHARD_NUMBER 12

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
        assert(memcmp(again.data, record.data, ROOT_SIZE - sizeof(uint64_t)) == 0);
        assert(sizing_full_size(&settings) > 0);
        buffer_free(&again);
    }
    buffer_free(&record);
}

// From a head of format 2: the same layers, a log of five with a claim on two, one forgotten URL.
static void rewrite_in_format_1(struct buffer *record, const struct head *head) {
    struct buffer old = {0};
    buffer_append(&old, record->data, sizeof(uint64_t));
    memset(buffer_extend(&old, LOG_SUM_OFFSET), 0, LOG_SUM_OFFSET);
    put_u32(&old, 5);
    put_u64(&old, (uint64_t)head->layers[0].epoch);
    put_u64(&old, 0);
    put_u32(&old, 1);
    put_u32(&old, head->next_part);
    put_u32(&old, head->layer_count);
    put_u32(&old, 1);
    size_t layers_size = head->layer_count * LAYER_RECORD_SIZE;
    buffer_append(&old, record->data + record->size - sizeof(uint64_t) - layers_size, layers_size);
    buffer_append(&old, (char[60]){[36] = 1, [40] = 2}, 60);
    put_checksum(&old);
    buffer_free(record);
    *record = old;
}

// The log and the list will be all zeros.
static size_t add_format_1_parts(struct buffer *record, const struct format1_head *old,
                                 struct write *writes) {
    size_t list_size = old->forgotten_count * (size_t)16;
    char *zeros = allocate(list_size, 1);
    store_u64(record->data + LOG_SUM_OFFSET, (uint64_t)old->log_count * old->log_count);
    store_u64(record->data + FORGOTTEN_CHECKSUM_OFFSET,
              checksum_of((struct span){zeros, list_size}));
    remake_checksum(record);
    free(zeros);
    writes[0] = (struct write){PART_FORMAT_1_LOG, old->size - list_size, .is_new = true};
    writes[1] = (struct write){PART_FORMAT_1_FORGOTTEN, list_size, .is_new = true};
    return 2;
}

// Stores the shard's record, with the parts that it describes. False if they would be too large.
static bool store_shard(struct cache *cache, struct error *error) {
    struct shard *shard = &cache->shards[0];
    struct write *writes = allocate(MAX_LAYERS + 2, sizeof *writes);
    size_t count = 0;
    bool fits = true;
    struct format1_head old = {0};
    if (cache->decode_head(buffer_span(&shard->record), cache->settings, 0, &shard->head, error)) {
        bool is_old = format1_describe(cache, 0, &old);
        fits = head_size(&shard->head) + old.size <= LARGEST_PARTS;
        count = is_old && fits ? add_format_1_parts(&shard->record, &old, writes) : 0;
        for (uint32_t i = 0; i < shard->head.layer_count; i++) {
            const struct layer *layer = &shard->head.layers[i];
            writes[count++] = (struct write){layer->part, layer_size(layer), .is_new = true};
        }
    }
    struct commit commit = {0, shard->stamp, .head = buffer_span(&shard->record), writes, count};
    bool ok = fits && store_commit(cache->store, &commit, 1, error);
    free(writes);
    return ok;
}

// A good head as try_head() makes it, and its filter.
struct sample {
    struct settings settings;
    struct buffer record;
};

// Most inputs end here, which saves making a filter for them.
static bool is_refused(const struct sample *sample, struct span input) {
    struct buffer record = {0};
    struct head head = EMPTY_HEAD;
    buffer_append(&record, sample->record.data, sample->record.size);
    overlay(&record, input, AFTER_SHARD_NUMBER);
    bool ok =
        format1_scheme(&sample->settings)
            ->decode_head(buffer_span(&record), &sample->settings, 0, &head, &(struct error){0});
    head_free(&head);
    buffer_free(&record);
    return !ok;
}

static void try_head(struct span input, int64_t window, bool is_old) {
    static struct sample samples[2][2];
    struct sample *sample = &samples[window > 0][is_old];
    if (sample->record.size > 0 && is_refused(sample, input)) {
        return;
    }
    struct client client;
    struct cache cache;
    struct settings *settings = &client.filter.settings;
    bool ok =
        client_create(&client, NULL, (struct settings){.capacity = 10, .window = window}, 1) &&
        exercise_writing(&client, 0);
    cache_init(&cache, client.filter.store, settings, format1_scheme(settings)->decode_head);
    ok = ok && cache_refresh(&cache, &client.error);
    assert(ok);
    if (is_old) {
        rewrite_in_format_1(&cache.shards[0].record, &cache.shards[0].head);
        assert(format1_describe(&cache, 0, &(struct format1_head){0}));
        settings->format = 1;
    }
    sample->settings = *settings;
    sample->record.size = 0;
    buffer_append(&sample->record, cache.shards[0].record.data, cache.shards[0].record.size);
    overlay(&cache.shards[0].record, input, AFTER_SHARD_NUMBER);
    if (store_shard(&cache, &client.error) && exercise_reading(&client) &&
        (!is_old || upgrade_filter(client.filter.store, *settings, &client.error))) {
        settings->format = FORMAT_VERSION;
        exercise_writing(&client, 3);
    }
    cache_free(&cache);
    client_close(&client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    setenv("TMPDIR", "/dev/shm", 1);
    if (size > 0) {
        struct span input = {(const char *)data + 1, size - 1};
        if (data[0] % 8 == 0) {
            try_root(input);
        } else {
            try_head(input, data[0] & 1 ? 0 : 3600 * SECOND, data[0] & 2);
        }
    }
    return 0;
}
