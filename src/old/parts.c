// Finds URLs in the frozen parts.
#include "old/lists.h"

#include <math.h>

#define PREFETCH_DISTANCE 16

#define WORD_BITS 64
#define WORDS_PER_GROUP 8
#define TABLE_SLOTS 64
#define FIRST_TABLE_ITEM 2 // a slot with 0 was never used, and one with 1 is free again

bool old_list_take(const struct part *part, char *bytes, struct span head_record) {
    if (part->kind == KIND_LIST) {
        return checksum_of((struct span){bytes, part->size}) == part->checksum;
    }
    char *entries = bytes + LOG_HEADER_SIZE;
    uint64_t count = (part->size - LOG_HEADER_SIZE) / LOG_ENTRY_SIZE;
    uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++) {
        const char *entry = entries + i * LOG_ENTRY_SIZE;
        sum += (load_u64(entry) + load_u32(entry + 8) + 1) * (2 * i + 1);
    }
    const char *end = head_record.data + head_record.size - sizeof(uint64_t);
    for (const char *claim = end - part->salt; claim < end; claim += CLAIM_SIZE) {
        uint64_t first = MIN(claim_at(claim).first, count);
        memset(entries + first * LOG_ENTRY_SIZE, 0,
               MIN(claim_at(claim).count, count - first) * LOG_ENTRY_SIZE);
    }
    return sum == part->checksum;
}

// Takes the next of a log's or a list's fingerprints, from *offset on; or returns 0.
static uint64_t next_fingerprint(const struct part *part, const char *bytes, size_t *offset) {
    bool is_log = part->kind == KIND_LOG;
    uint64_t fingerprint = 0;
    for (*offset = MAX(*offset, is_log ? LOG_HEADER_SIZE : 0); !fingerprint && *offset < part->size;
         *offset += is_log ? LOG_ENTRY_SIZE : LIST_ITEM_SIZE) {
        fingerprint = load_u64(bytes + *offset);
    }
    return fingerprint;
}

void old_list_add_changes(const struct part *part, const char *bytes, uint32_t shard,
                          struct changes *changes) {
    uint64_t flag = part->kind == KIND_LIST ? REMOVAL : 0;
    size_t offset = 0;
    for (uint64_t fingerprint; (fingerprint = next_fingerprint(part, bytes, &offset));) {
        changes_add(changes, shard, key_of(fingerprint, changes->settings->key_bits) | flag,
                    part->epoch, false);
    }
}

static void probe_list(const struct part *part, const char *bytes, struct probe *probes,
                       size_t count, enum presence presence) {
    struct entries entries = {0};
    size_t offset = 0;
    for (uint64_t fingerprint; (fingerprint = next_fingerprint(part, bytes, &offset));) {
        entries_add(&entries, (struct entry){.fingerprint = fingerprint});
    }
    for (size_t i = 0; i < count; i++) {
        probe_answer(&probes[i],
                     entries_find(&entries, probes[i].fingerprint, 0) ? presence : URL_ABSENT);
    }
    entries_free(&entries);
}

uint32_t old_block_offset(const struct part *layer, const struct digest *digest) {
    uint64_t value = layer->kind == KIND_BLOOM ? digest->block : digest->fingerprint >> 32;
    return (uint32_t)(value * (layer->size / old_block_size(layer)) >> 32) * old_block_size(layer);
}

// A URL has one bit in every word of its block. SplitMix64 picks those of a group.
static bool has_bits(const struct part *layer, const char *block, uint64_t fingerprint) {
    uint64_t all = 1;
    for (uint64_t group = 1; all && group <= layer->group_count; group++) {
        uint64_t picks = fingerprint + group * 0x9e3779b97f4a7c15;
        picks = (picks ^ picks >> 30) * 0xbf58476d1ce4e5b9;
        picks = (picks ^ picks >> 27) * 0x94d049bb133111eb;
        picks ^= picks >> 31;
#pragma GCC unroll 8
        for (int word = 0; word < WORDS_PER_GROUP; word++, picks >>= 8, block += sizeof all) {
            all &= load_u64(block) >> picks % WORD_BITS;
        }
    }
    return all;
}

static bool has_item(const char *block, uint64_t fingerprint) {
    uint64_t item = MAX(fingerprint, FIRST_TABLE_ITEM);
    uint64_t slot = 1;
    for (uint64_t step = 0; slot != 0 && slot != item && step < TABLE_SLOTS; step++) {
        slot = load_u64(block + (item + step) % TABLE_SLOTS * sizeof item);
    }
    return slot == item;
}

void old_block_probe(const struct part *layer, const char *block, struct probe *probe,
                     enum presence if_seen) {
    if (layer->kind == KIND_TABLE) {
        probe_answer(probe, has_item(block, probe->fingerprint) ? URL_FORGOTTEN : URL_ABSENT);
    } else {
        probe_answer(probe, has_bits(layer, block, probe->fingerprint) ? if_seen : URL_ABSENT);
    }
}

void old_part_probe(const struct part *part, const char *bytes, const struct digest *digests,
                    struct probe *probes, size_t count, enum presence if_seen) {
    if (part->kind > KIND_TABLE) {
        probe_list(part, bytes, probes, count, part->kind == KIND_LIST ? URL_FORGOTTEN : if_seen);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&digests[probes[MIN(i + 2 * PREFETCH_DISTANCE, count - 1)].line]);
        const struct digest *ahead = &digests[probes[MIN(i + PREFETCH_DISTANCE, count - 1)].line];
        __builtin_prefetch(bytes + old_block_offset(part, ahead));
        old_block_probe(part, bytes + old_block_offset(part, &digests[probes[i].line]), &probes[i],
                        if_seen);
    }
}

// A block's load is Poisson; the classic formula takes the mean, and is too hopeful.
double old_layer_error_rate(const struct part *layer) {
    double mean_load = (double)layer->count * old_block_size(layer) / layer->size;
    double rate = 0;
    double chance = exp(-mean_load);
    double unset = 1;
    for (int load = 1; load < 3 * fmin(mean_load, 8 * WORD_BITS) + 60; load++) {
        chance *= mean_load / load;
        unset *= 1 - 1.0 / WORD_BITS;
        rate += chance * __builtin_powi(1 - unset, layer->group_count * WORDS_PER_GROUP);
    }
    return rate;
}
