// Writes shards as releases 1 to 3 left them, by the layouts in man/bfdedup-format.5.
#pragma once

#include "base/memory.h"
#include "engine/work.h"
#include "old/lists.h"
#include "store/store.h"

#define OLD_BLOCK_SIZE 512
#define OLD_URLS_PER_BLOCK 20 // so few that a false positive never shows

// It has seen `count` URLs, and has forgotten the first of those. In format 1, the last third are
// still in the log.
struct old_filter {
    uint32_t format;
    uint32_t count;
    uint32_t forgotten_count;
};

struct old_shard {
    struct buffer head;
    struct buffer parts[PART_FIRST_NUMBERED + 2]; // by number
    uint32_t counts[PART_FIRST_NUMBERED + 2];
    uint64_t log_sum;
};

enum {
    OLD_BLOOM_PART = PART_FIRST_NUMBERED,
    OLD_TABLE_PART
};

static inline char *old_block_at(struct buffer *layer, uint64_t value) {
    return layer->data + (value * (layer->size / OLD_BLOCK_SIZE) >> 32) * OLD_BLOCK_SIZE;
}

static inline void old_set_bits(struct buffer *layer, const struct digest *digest) {
    char *word = old_block_at(layer, digest->block);
    for (uint64_t group = 1; group <= OLD_BLOCK_SIZE / 64; group++) {
        uint64_t picks = digest->fingerprint + group * 0x9e3779b97f4a7c15;
        picks = (picks ^ picks >> 30) * 0xbf58476d1ce4e5b9;
        picks = (picks ^ picks >> 27) * 0x94d049bb133111eb;
        picks ^= picks >> 31;
        for (int i = 0; i < 8; i++, picks >>= 8, word += 8) {
            store_u64(word, load_u64(word) | (uint64_t)1 << picks % 64);
        }
    }
}

static inline void old_add_to_table(struct buffer *table, uint64_t fingerprint) {
    char *block = old_block_at(table, fingerprint >> 32);
    uint64_t slot = fingerprint;
    while (load_u64(block + slot % 64 * 8) != 0) {
        slot++;
    }
    store_u64(block + slot % 64 * 8, fingerprint);
}

static inline void old_add_url(struct old_shard *shard, struct old_filter old, uint32_t url,
                               const struct digest *digest) {
    if (old.format == 1 && url >= old.count / 3 * 2) {
        put_u64(&shard->parts[PART_FORMAT_1_LOG], digest->fingerprint);
        put_u32(&shard->parts[PART_FORMAT_1_LOG], digest->block);
        uint64_t place = shard->counts[PART_FORMAT_1_LOG]++;
        shard->log_sum += (digest->fingerprint + digest->block + 1) * (2 * place + 1);
    } else {
        old_set_bits(&shard->parts[OLD_BLOOM_PART], digest);
        shard->counts[OLD_BLOOM_PART]++;
    }
    if (url < old.forgotten_count && old.format == 1) {
        put_u64(&shard->parts[PART_FORMAT_1_FORGOTTEN], digest->fingerprint);
        put_u64(&shard->parts[PART_FORMAT_1_FORGOTTEN], 0);
        shard->counts[PART_FORMAT_1_FORGOTTEN]++;
    } else if (url < old.forgotten_count) {
        old_add_to_table(&shard->parts[OLD_TABLE_PART], digest->fingerprint);
        shard->counts[OLD_TABLE_PART]++;
    }
}

static inline void old_put_head(struct old_shard *shard, uint32_t format, int64_t epoch) {
    struct buffer *head = &shard->head;
    size_t unused_size = format == 1 ? (3 + COUNTER_COUNT) * sizeof(uint64_t) : sizeof(uint64_t);
    memset(buffer_extend(head, unused_size), 0, unused_size);
    if (format == 1) {
        put_u64(head, shard->log_sum);
        put_u32(head, shard->counts[PART_FORMAT_1_LOG]);
        put_u64(head, (uint64_t)epoch);
        put_u64(head, checksum_of(buffer_span(&shard->parts[PART_FORMAT_1_FORGOTTEN])));
        put_u32(head, shard->counts[PART_FORMAT_1_FORGOTTEN]);
    }
    put_u32(head, OLD_BLOOM_PART + format);
    put_u32(head, format); // the layers: only format 2 has a table
    if (format == 1) {
        put_u32(head, 0); // the claims
    }
    for (uint32_t number = OLD_BLOOM_PART; number < OLD_BLOOM_PART + format; number++) {
        put_u32(head, number);
        put_u32(head, number == OLD_TABLE_PART ? 1 << 16 : 0);
        put_u32(head, (uint32_t)(shard->parts[number].size / OLD_BLOCK_SIZE));
        put_u32(head, OLD_BLOCK_SIZE / 64);
        put_u64(head, shard->parts[number].size); // its capacity
        put_u64(head, shard->counts[number]);
        put_u64(head, (uint64_t)epoch);
        put_u64(head, UINT64_MAX); // its revision
    }
    put_checksum(head);
}

// The work has the URLs.
static inline struct old_shard old_shard_make(const struct settings *settings, uint32_t index,
                                              struct old_filter old, const struct work *work,
                                              int64_t now) {
    struct old_shard shard = {0};
    size_t size =
        (size_t)(old.count / OLD_URLS_PER_BLOCK / settings->shard_count + 1) * OLD_BLOCK_SIZE;
    for (uint32_t number = OLD_BLOOM_PART; number < OLD_BLOOM_PART + old.format; number++) {
        memset(buffer_extend(&shard.parts[number], size), 0, size);
    }
    if (old.format == 1) {
        put_u64(&shard.parts[PART_FORMAT_1_LOG], 0);
    }
    for (uint32_t url = 0; url < old.count; url++) {
        if (work->digests[url].shard == index) {
            old_add_url(&shard, old, url, &work->digests[url]);
        }
    }
    put_u64(&shard.head, settings->id);
    put_u32(&shard.head, index | (old.format == 1 ? 0 : 2 << 16));
    old_put_head(&shard, old.format, epoch_at(settings, now));
    return shard;
}
