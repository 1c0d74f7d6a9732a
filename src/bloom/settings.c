#include "bloom/settings.h"

#include "base/codec.h"

#include <math.h>

#define LEAST_ITEM_LIMIT 0x1p36

// Bloom layers may have spent the rest of the error rate.
#define SHARE_BESIDE_FROZEN_PARTS 0.2

#define FEEDS_APART_FLAG 0x80U // beside the scheme

// The line feed and NUL keep a text file from ever starting like this.
static const char magic[8] = "\0bfdup\r\n";

uint32_t shard_count_for(const struct settings *settings) {
    uint32_t count = USUAL_SHARDS;
    while (count < MAX_SHARDS &&
           ldexp(settings->error_rate * count, MAX_KEY_BITS) < (double)settings->capacity) {
        count *= 2;
    }
    return count;
}

uint32_t key_bits_for(const struct settings *settings) {
    double items = fmax(LEAST_ITEM_LIMIT, (double)settings->capacity) / settings->shard_count;
    return (uint32_t)fmin(ceil(log2(items / settings->error_rate)), MAX_KEY_BITS);
}

uint64_t shard_item_limit(const struct settings *settings, bool has_frozen_parts) {
    double rate = settings->error_rate * (has_frozen_parts ? SHARE_BESIDE_FROZEN_PARTS : 1);
    return (uint64_t)ldexp(rate, (int)settings->key_bits);
}

bool root_has_magic(struct span record) {
    return record.size >= sizeof magic && memcmp(record.data, magic, sizeof magic) == 0;
}

static uint64_t root_checksum(const char *root, struct span params) {
    return checksum_of((struct span){root, ROOT_SIZE - sizeof(uint64_t)}) ^
           (params.size > 0 ? checksum_of(params) : 0);
}

void root_encode(const struct settings *settings, struct buffer *record) {
    uint64_t error_rate;
    memcpy(&error_rate, &settings->error_rate, sizeof error_rate);

    record->size = 0;
    buffer_append(record, magic, sizeof magic);
    put_u32(record, settings->format);
    uint32_t scheme = settings->scheme | (settings->keeps_feeds_apart ? FEEDS_APART_FLAG : 0);
    uint32_t bits = settings->bits | (settings->format >= 3 ? settings->key_bits : 0);
    put_u32(record, settings->state | scheme << 8 | bits << 16 | settings->seeds.count << 24);
    put_u32(record, settings->shard_count);
    put_u32(record, settings->normal_form);
    put_u64(record, settings->id);
    put_u64(record, settings->capacity);
    put_u64(record, error_rate);
    put_u64(record, (uint64_t)settings->window);
    put_u64(record, (uint64_t)settings->created);
    for (size_t i = 0; i < MAX_SEEDS; i++) {
        put_u32(record, settings->seeds.values[i]);
    }
    struct span params = span_of(settings->ignored_params);
    put_u64(record, root_checksum(record->data, params));
    buffer_append(record, params.data, params.size);
}

static void take_settings(struct cursor *cursor, struct settings *settings) {
    uint32_t bytes = take_u32(cursor);
    settings->state = (enum filter_state)(bytes & 0xff);
    settings->scheme = (enum scheme)(bytes >> 8 & 0xff & ~FEEDS_APART_FLAG);
    settings->keeps_feeds_apart = bytes >> 8 & FEEDS_APART_FLAG;
    *(settings->scheme == SCHEME_BLOCKED ? &settings->key_bits : &settings->bits) =
        bytes >> 16 & 0xff;
    settings->seeds.count = bytes >> 24;
    settings->shard_count = take_u32(cursor);
    settings->normal_form = take_u32(cursor);
    settings->id = take_u64(cursor);
    settings->capacity = take_u64(cursor);
    uint64_t error_rate = take_u64(cursor);
    memcpy(&settings->error_rate, &error_rate, sizeof error_rate);
    settings->window = (int64_t)take_u64(cursor);
    settings->created = (int64_t)take_u64(cursor);
    for (size_t i = 0; i < MAX_SEEDS; i++) {
        settings->seeds.values[i] = take_u32(cursor);
    }
}

static bool is_valid(const struct settings *settings) {
    if (settings->state > FILTER_UPGRADING || settings->seeds.count > MAX_SEEDS) {
        return false;
    }
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        return settings->shard_count == 1 && settings->window == 0 && settings->seeds.count > 0 &&
               settings->bits >= MIN_SIMPLEHASH_BITS && settings->bits <= MAX_SIMPLEHASH_BITS;
    }
    uint32_t shards = settings->shard_count;
    bool has_key_bits = settings->key_bits >= MIN_KEY_BITS && settings->key_bits <= MAX_KEY_BITS;
    return (has_key_bits || settings->format < 3) && settings->seeds.count == 0 && shards > 0 &&
           shards <= MAX_SHARDS && (shards & (shards - 1)) == 0 && settings->capacity > 0 &&
           settings->capacity <= MAX_CAPACITY && settings->error_rate >= MIN_ERROR_RATE &&
           settings->error_rate <= MAX_ERROR_RATE &&
           (settings->window == 0 ||
            (settings->window >= MIN_WINDOW && settings->window <= MAX_WINDOW));
}

bool root_decode(struct span record, struct settings *settings, struct error *error) {
    size_t prefix_size = sizeof magic + sizeof(uint32_t);
    bool has_prefix = root_has_magic(record) && record.size >= prefix_size;
    uint32_t version = has_prefix ? load_u32(record.data + sizeof magic) : 0;
    if (version > FORMAT_VERSION) {
        return fail(error,
                    "its format version is %u, newer than the %d that this bfdedup knows; "
                    "upgrade bfdedup",
                    version, FORMAT_VERSION);
    }
    if (version == 0 || record.size < ROOT_SIZE || record.size >= ROOT_SIZE + IGNORED_PARAMS_SIZE ||
        load_u64(record.data + ROOT_SIZE - sizeof(uint64_t)) !=
            root_checksum(record.data, span_after(record, ROOT_SIZE))) {
        return fail_as(error, ERROR_DAMAGED, "its settings are cut short or malformed");
    }
    *settings = (struct settings){.format = version};
    memcpy(settings->ignored_params, record.data + ROOT_SIZE, record.size - ROOT_SIZE);
    struct cursor cursor = {.rest = span_after(record, prefix_size)};
    take_settings(&cursor, settings);
    if (settings->scheme > SCHEME_SIMPLEHASH || settings->normal_form & ~NORMAL_KNOWN) {
        return fail(error, "it uses a scheme or a rule that is newer than this bfdedup; "
                           "upgrade bfdedup");
    }
    if (!is_valid(settings)) {
        return fail_as(error, ERROR_DAMAGED, "its settings are out of range");
    }
    if (version < 3 && settings->scheme == SCHEME_BLOCKED) {
        settings->key_bits = key_bits_for(settings);
    }
    return true;
}

const char *scheme_name(enum scheme scheme) {
    return scheme == SCHEME_SIMPLEHASH ? "simplehash" : "blocked";
}

void seeds_format(const struct seeds *seeds, struct buffer *list) {
    for (uint32_t i = 0; i < seeds->count; i++) {
        buffer_printf(list, "%s%u", i ? "," : "", seeds->values[i]);
    }
}

int64_t epoch_at(const struct settings *settings, int64_t time) {
    return settings->window ? time / (settings->window / EPOCHS_PER_WINDOW) : 0;
}

int64_t first_live_epoch(const struct settings *settings, int64_t time) {
    return epoch_at(settings, time - settings->window);
}

bool epoch_is_ahead(const struct settings *settings, int64_t epoch, int64_t time) {
    return epoch > epoch_at(settings, time) + 1;
}
