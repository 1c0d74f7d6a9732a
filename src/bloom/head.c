#include "bloom/head.h"

#include "base/codec.h"
#include "base/memory.h"

#include <stdlib.h>

#define LAYER_RECORD_SIZE 48
#define CLAIM_RECORD_SIZE 60

// Leaves room to add to a time, or to double a count.
#define MAX_TIME ((int64_t)1 << 60)
#define MAX_LAYER_CAPACITY ((uint64_t)1 << 32)

void head_init(struct head *head) {
    *head = (struct head){.log.generation = random_id(), .next_part = PART_FIRST_LAYER};
}

void head_copy(struct head *to, const struct head *from) {
    struct layer *layers = reallocate(to->layers, from->layer_count, sizeof *layers);
    struct claim *claims = reallocate(to->claims, from->claim_count, sizeof *claims);
    for (uint32_t i = 0; i < from->layer_count; i++) {
        layers[i] = from->layers[i];
    }
    for (uint32_t i = 0; i < from->claim_count; i++) {
        claims[i] = from->claims[i];
    }
    *to = *from;
    to->layers = layers;
    to->claims = claims;
}

void head_free(struct head *head) {
    free(head->layers);
    free(head->claims);
    *head = (struct head){0};
}

static void put_layer(struct buffer *record, const struct layer *layer) {
    put_u32(record, layer->part);
    put_u32(record, layer->level);
    put_u32(record, layer->block_count);
    put_u32(record, layer->group_count);
    put_u64(record, layer->capacity);
    put_u64(record, layer->item_count);
    put_u64(record, (uint64_t)layer->epoch);
    put_u64(record, layer->revision);
}

static void take_layer(struct cursor *cursor, struct layer *layer) {
    layer->part = take_u32(cursor);
    layer->level = take_u32(cursor);
    layer->block_count = take_u32(cursor);
    layer->group_count = take_u32(cursor);
    layer->capacity = take_u64(cursor);
    layer->item_count = take_u64(cursor);
    layer->epoch = (int64_t)take_u64(cursor);
    layer->revision = take_u64(cursor);
}

static void put_claim(struct buffer *record, const struct claim *claim) {
    put_u64(record, claim->id);
    put_u64(record, claim->owner.worker);
    put_u64(record, claim->owner.host);
    put_u64(record, claim->owner.started);
    put_u32(record, claim->owner.pid);
    put_u32(record, claim->start);
    put_u32(record, claim->count);
    put_u64(record, (uint64_t)claim->since);
    put_u64(record, (uint64_t)claim->expires);
}

static void take_claim(struct cursor *cursor, struct claim *claim) {
    claim->id = take_u64(cursor);
    claim->owner.worker = take_u64(cursor);
    claim->owner.host = take_u64(cursor);
    claim->owner.started = take_u64(cursor);
    claim->owner.pid = take_u32(cursor);
    claim->start = take_u32(cursor);
    claim->count = take_u32(cursor);
    claim->since = (int64_t)take_u64(cursor);
    claim->expires = (int64_t)take_u64(cursor);
}

void head_encode(const struct head *head, const struct settings *settings, uint32_t shard,
                 struct buffer *record) {
    record->size = 0;
    put_u64(record, settings->id);
    put_u32(record, shard);
    put_u64(record, head->last_commit);
    put_u64(record, (uint64_t)head->clock);
    put_u64(record, head->totals.new_count);
    put_u64(record, head->totals.duplicate_count);
    put_u64(record, head->totals.error_count);
    put_u64(record, head->totals.forget_count);
    put_u64(record, head->log.generation);
    put_u64(record, head->log.checksum);
    put_u32(record, head->log.count);
    put_u64(record, (uint64_t)head->log_epoch);
    put_u64(record, head->forgotten_checksum);
    put_u32(record, head->forgotten_count);
    put_u32(record, head->next_part);
    put_u32(record, head->layer_count);
    put_u32(record, head->claim_count);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        put_layer(record, &head->layers[i]);
    }
    for (uint32_t i = 0; i < head->claim_count; i++) {
        put_claim(record, &head->claims[i]);
    }
    put_checksum(record);
}

static bool take_head(struct cursor *cursor, struct head *head) {
    head->last_commit = take_u64(cursor);
    head->clock = (int64_t)take_u64(cursor);
    head->totals.new_count = take_u64(cursor);
    head->totals.duplicate_count = take_u64(cursor);
    head->totals.error_count = take_u64(cursor);
    head->totals.forget_count = take_u64(cursor);
    head->log.generation = take_u64(cursor);
    head->log.checksum = take_u64(cursor);
    head->log.count = take_u32(cursor);
    head->log_epoch = (int64_t)take_u64(cursor);
    head->forgotten_checksum = take_u64(cursor);
    head->forgotten_count = take_u32(cursor);
    head->next_part = take_u32(cursor);
    uint64_t layer_count = take_u32(cursor);
    uint64_t claim_count = take_u32(cursor);
    if (cursor->is_overrun || layer_count > MAX_LAYERS ||
        cursor->rest.size != layer_count * LAYER_RECORD_SIZE + claim_count * CLAIM_RECORD_SIZE) {
        return false;
    }
    head->layer_count = (uint32_t)layer_count;
    head->claim_count = (uint32_t)claim_count;
    head->layers = reallocate(head->layers, head->layer_count, sizeof *head->layers);
    head->claims = reallocate(head->claims, head->claim_count, sizeof *head->claims);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        take_layer(cursor, &head->layers[i]);
    }
    for (uint32_t i = 0; i < head->claim_count; i++) {
        take_claim(cursor, &head->claims[i]);
    }
    return true;
}

static bool is_time(int64_t time) {
    return time >= 0 && time < MAX_TIME;
}

static bool are_layers_valid(const struct head *head) {
    uint32_t least_part = PART_FIRST_LAYER;
    for (uint32_t i = 0; i < head->layer_count; i++) {
        const struct layer *layer = &head->layers[i];
        if (layer->part < least_part || layer->part >= head->next_part ||
            layer->level >= MAX_LAYERS || layer->group_count == 0 ||
            layer->group_count > MAX_GROUPS || layer->block_count == 0 ||
            layer->block_count > MAX_LAYER_SIZE / layer_block_size(layer) || layer->capacity == 0 ||
            layer->capacity > MAX_LAYER_CAPACITY || layer->item_count > layer->capacity ||
            !is_time(layer->epoch)) {
            return false;
        }
        least_part = layer->part + 1;
    }
    return head->next_part >= least_part && head->next_part < UINT32_MAX;
}

static bool are_claims_valid(const struct head *head) {
    uint64_t end = 0;
    for (uint32_t i = 0; i < head->claim_count; i++) {
        const struct claim *claim = &head->claims[i];
        if (claim->start < end || claim->count == 0 || !is_time(claim->since) ||
            !is_time(claim->expires)) {
            return false;
        }
        end = (uint64_t)claim->start + claim->count;
    }
    return end <= head->log.count;
}

static bool is_valid(const struct head *head, const struct settings *settings) {
    return is_time(head->clock) && is_time(head->log_epoch) && head->log.count <= MAX_LOG_COUNT &&
           head->forgotten_count <= MAX_FORGOTTEN_COUNT && are_layers_valid(head) &&
           are_claims_valid(head) && (settings->scheme == SCHEME_BLOCKED || !head->layer_count);
}

bool head_decode(struct span record, const struct settings *settings, uint32_t shard,
                 struct head *head, struct error *error) {
    struct cursor cursor;
    bool is_intact = cursor_open(record, &cursor);
    if (is_intact && take_u64(&cursor) != settings->id) {
        return fail_as(error, ERROR_DAMAGED, "shard %u belongs to another filter of this name",
                       shard);
    }
    if (!is_intact || take_u32(&cursor) != shard || !take_head(&cursor, head) ||
        !is_valid(head, settings)) {
        head_free(head);
        return fail_as(error, ERROR_DAMAGED, "the head of shard %u is malformed", shard);
    }
    return true;
}

void head_add_layer(struct head *head, const struct layer *layer) {
    head->layers = reallocate(head->layers, head->layer_count + 1, sizeof *layer);
    head->layers[head->layer_count++] = *layer;
}

void head_remove_layer(struct head *head, uint32_t index) {
    struct layer *layer = &head->layers[index];
    memmove(layer, layer + 1, (--head->layer_count - index) * sizeof *layer);
}

struct layer *head_find_layer(const struct head *head, uint32_t part) {
    for (uint32_t i = 0; i < head->layer_count; i++) {
        if (head->layers[i].part == part) {
            return &head->layers[i];
        }
    }
    return NULL;
}

struct layer *head_open_layer(const struct head *head) {
    struct layer *newest = head->layer_count ? &head->layers[head->layer_count - 1] : NULL;
    bool is_open =
        newest && newest->epoch == head->log_epoch && newest->item_count < newest->capacity;
    return is_open ? newest : NULL;
}

void head_add_claim(struct head *head, const struct claim *claim) {
    head->claims = reallocate(head->claims, head->claim_count + 1, sizeof *claim);
    head->claims[head->claim_count++] = *claim;
}

void head_remove_claim(struct head *head, struct claim *claim) {
    size_t index = (size_t)(claim - head->claims);
    memmove(claim, claim + 1, (--head->claim_count - index) * sizeof *claim);
}

struct claim *head_find_claim(const struct head *head, uint64_t id) {
    for (uint32_t i = 0; i < head->claim_count; i++) {
        if (head->claims[i].id == id) {
            return &head->claims[i];
        }
    }
    return NULL;
}

uint32_t head_settled_count(const struct head *head) {
    uint32_t count = head->log.count;
    for (uint32_t i = 0; i < head->claim_count; i++) {
        count -= head->claims[i].count;
    }
    return count;
}
