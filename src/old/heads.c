// The heads of formats 1 and 2. Their layouts are in man/bfdedup-format.5.
#include "old/lists.h"

#define MAX_LAYERS 128
#define MAX_LOG_COUNT (3U << 20)
#define MAX_LIST_COUNT (256U << 10)

// The revision changed with every write, so as a salt it tells a copy that is out of date.
static struct part take_layer(struct cursor *cursor) {
    struct part layer = {.number = take_u32(cursor)};
    layer.kind = take_u32(cursor) >> 16 ? KIND_TABLE : KIND_BLOOM;
    uint64_t block_count = take_u32(cursor);
    layer.group_count = take_u32(cursor) & 0xff;
    layer.size = (uint32_t)MIN(block_count * old_block_size(&layer), UINT32_MAX);
    take_u64(cursor); // its capacity
    uint64_t count = take_u64(cursor);
    layer.count = (uint32_t)MIN(count, UINT32_MAX);
    layer.removal_count = layer.kind == KIND_TABLE ? layer.count : 0;
    layer.epoch = (int64_t)take_u64(cursor);
    layer.salt = (uint32_t)(take_u64(cursor) >> 32);
    return layer;
}

// Tables outweigh Bloom layers, and so stand after them, as if they were newer.
static bool take_layers(struct cursor *cursor, uint32_t count, struct head *head) {
    struct cursor start = *cursor;
    for (unsigned kind = KIND_BLOOM; kind <= KIND_TABLE && count <= MAX_LAYERS; kind++) {
        *cursor = start;
        for (uint32_t i = 0; i < count; i++) {
            struct part layer = take_layer(cursor);
            if (layer.kind == kind) {
                head_add(head, layer);
            }
        }
    }
    return count <= MAX_LAYERS;
}

static bool take_format_2(struct cursor *cursor, struct head *head) {
    head->fold_id = take_u64(cursor);
    head->next_part = take_u32(cursor);
    return take_layers(cursor, take_u32(cursor), head) && cursor->rest.size == 0;
}

// The log's salt is the size of the claims, which end the record.
static bool take_format_1(struct cursor *cursor, const struct settings *settings, struct head *head,
                          struct totals *totals) {
    take_u64(cursor); // the last commit
    take_u64(cursor); // its time
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        totals->counts[i] += take_u64(cursor);
    }
    take_u64(cursor); // the log's generation
    struct part log = {PART_FORMAT_1_LOG, KIND_LOG, .checksum = take_u64(cursor)};
    uint32_t log_count = take_u32(cursor);
    log.epoch = (int64_t)take_u64(cursor);
    struct part list = {PART_FORMAT_1_FORGOTTEN, KIND_LIST, .checksum = take_u64(cursor)};
    list.count = list.removal_count = take_u32(cursor);
    head->next_part = take_u32(cursor);
    uint32_t layer_count = take_u32(cursor);
    size_t claim_count = take_u32(cursor);
    if (!take_layers(cursor, layer_count, head) || cursor->rest.size != claim_count * CLAIM_SIZE ||
        log_count > MAX_LOG_COUNT || list.count > MAX_LIST_COUNT) {
        return false;
    }
    log.size = LOG_HEADER_SIZE + log_count * LOG_ENTRY_SIZE;
    log.salt = (uint32_t)cursor->rest.size;
    log.count = log_count;
    for (size_t at = 0; at < cursor->rest.size; at += CLAIM_SIZE) {
        log.count = (uint32_t)less_by(log.count, claim_at(cursor->rest.data + at).count);
    }
    list.size = list.count * LIST_ITEM_SIZE;
    list.epoch = log.epoch;
    for (uint32_t i = 0; i < head->count; i++) {
        list.epoch = MAX(list.epoch, head->parts[i].epoch);
    }
    if (log.count > 0 && settings->scheme == SCHEME_BLOCKED) {
        head_add(head, log);
    }
    if (list.count > 0) {
        head_add(head, list);
    }
    return true;
}

bool old_head_decode(struct span record, const struct settings *settings, uint32_t shard,
                     struct head *head, struct totals *totals) {
    struct cursor cursor;
    *head = EMPTY_HEAD;
    if (!cursor_open(record, &cursor) || take_u64(&cursor) != settings->id) {
        return false;
    }
    uint32_t name = take_u32(&cursor);
    head->format = name == shard ? 1 : 2;
    bool ok = name == shard
                  ? take_format_1(&cursor, settings, head, totals ? totals : &(struct totals){0})
                  : name == (shard | 2 << 16) && take_format_2(&cursor, head);
    return ok && !cursor.is_overrun && head_is_valid(head, settings);
}
