#include "bloom/head.h"

#include "bloom/probe.h"

// Leaves room to double a count.
#define MAX_LAYER_CAPACITY ((uint64_t)1 << 32)

void head_copy(struct head *to, const struct head *from) {
    struct layer *layers = reallocate(to->layers, from->layer_count, sizeof *layers);
    for (uint32_t i = 0; i < from->layer_count; i++) {
        layers[i] = from->layers[i];
    }
    *to = *from;
    to->layers = layers;
}

void head_free(struct head *head) {
    free(head->layers);
    *head = EMPTY_HEAD;
}

static void put_layer(struct buffer *record, const struct layer *layer) {
    put_u32(record, layer->part);
    put_u32(record, layer->level | (uint32_t)layer->kind << 16);
    put_u32(record, layer->block_count);
    put_u32(record, layer->group_count);
    put_u64(record, layer->capacity);
    put_u64(record, layer->item_count);
    put_u64(record, (uint64_t)layer->epoch);
    put_u64(record, layer->revision);
}

static void take_layer(struct cursor *cursor, struct layer *layer) {
    layer->part = take_u32(cursor);
    uint32_t halves = take_u32(cursor);
    layer->level = halves & UINT16_MAX;
    layer->kind = (enum layer_kind)(halves >> 16);
    layer->block_count = take_u32(cursor);
    layer->group_count = take_u32(cursor);
    layer->capacity = take_u64(cursor);
    layer->item_count = take_u64(cursor);
    layer->epoch = (int64_t)take_u64(cursor);
    layer->revision = take_u64(cursor);
}

void head_encode(const struct head *head, const struct settings *settings, uint32_t shard,
                 struct buffer *record) {
    record->size = 0;
    put_u64(record, settings->id);
    put_u32(record, shard | FORMAT_VERSION << 16);
    put_u64(record, head->fold_id);
    put_u32(record, head->next_part);
    put_u32(record, head->layer_count);
    for (uint32_t i = 0; i < head->layer_count; i++) {
        put_layer(record, &head->layers[i]);
    }
    put_checksum(record);
}

static bool is_layer_valid(const struct layer *layer) {
    bool has_shape = layer->kind == LAYER_BLOOM
                         ? layer->group_count > 0 && layer->group_count <= MAX_GROUPS
                         : layer->kind == LAYER_FORGOTTEN && layer_block_size(layer) == BUCKET_SIZE;
    return has_shape && layer->level < MAX_LAYERS && layer->block_count > 0 &&
           layer->block_count <= MAX_LAYER_SIZE / layer_block_size(layer) && layer->capacity > 0 &&
           layer->capacity <= MAX_LAYER_CAPACITY && layer->item_count <= layer->capacity &&
           layer->epoch >= 0 && layer->epoch < MAX_TIME;
}

bool head_take_layers(struct cursor *cursor, const struct settings *settings, uint32_t count,
                      struct head *head) {
    if (count > (settings->scheme == SCHEME_BLOCKED ? MAX_LAYERS : 0)) {
        return false;
    }
    head->layer_count = count;
    head->layers = reallocate(head->layers, count, sizeof *head->layers);
    uint32_t least_part = PART_FIRST_LAYER;
    for (struct layer *layer = head->layers; layer < head->layers + count; layer++) {
        take_layer(cursor, layer);
        if (layer->part < least_part || layer->part >= head->next_part || !is_layer_valid(layer)) {
            return false;
        }
        least_part = layer->part + 1;
    }
    return !cursor->is_overrun && head->next_part >= least_part && head->next_part < INT32_MAX;
}

bool head_decode(struct span record, const struct settings *settings, uint32_t shard,
                 struct head *head, struct error *error) {
    struct cursor cursor = {0};
    bool ok = cursor_open(record, &cursor);
    if (ok && take_u64(&cursor) != settings->id) {
        return fail_head_damaged(error, settings, shard, "of another filter with this name");
    }
    ok = ok && take_u32(&cursor) == (shard | FORMAT_VERSION << 16);
    head->fold_id = take_u64(&cursor);
    head->next_part = take_u32(&cursor);
    if (!ok || !head_take_layers(&cursor, settings, take_u32(&cursor), head) || cursor.rest.size) {
        head_free(head);
        return fail_head_damaged(error, settings, shard, "malformed");
    }
    return true;
}

struct layer *head_add_layer(struct head *head, struct layer layer) {
    layer.part = head->next_part++;
    layer.revision = random_id();
    head->layers = reallocate(head->layers, head->layer_count + 1, sizeof layer);
    head->layers[head->layer_count] = layer;
    return &head->layers[head->layer_count++];
}

void head_remove_layer(struct head *head, uint32_t index) {
    struct layer *layer = &head->layers[index];
    memmove(layer, layer + 1, (--head->layer_count - index) * sizeof *layer);
}

struct layer *head_newest_layer(const struct head *head, enum layer_kind kind, int64_t epoch) {
    for (uint32_t i = head->layer_count; i-- > 0;) {
        if (head->layers[i].kind == kind && head->layers[i].epoch == epoch) {
            return &head->layers[i];
        }
    }
    return NULL;
}

uint64_t head_size(const struct head *head) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < head->layer_count; i++) {
        size += layer_size(&head->layers[i]);
    }
    return size;
}

bool fail_head_damaged(struct error *error, const struct settings *settings, uint32_t shard,
                       const char *fault) {
    return shard == settings->shard_count
               ? fail_as(error, ERROR_DAMAGED, "the head of its journal is %s", fault)
               : fail_as(error, ERROR_DAMAGED, "the head of shard %u is %s", shard, fault);
}

bool fail_part_damaged(struct error *error, const struct settings *settings, uint32_t shard,
                       uint32_t part) {
    static const char *const names[] = {"the log", "the list of forgotten URLs", "the bitmap"};
    if (shard == settings->shard_count) {
        fail_as(error, ERROR_DAMAGED, "its journal");
    } else {
        fail_as(error, ERROR_DAMAGED, "%s of shard %u",
                part < COUNT_OF(names) ? names[part] : "a layer", shard);
    }
    return error_append(error, " is missing, cut short or changed");
}
