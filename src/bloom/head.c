#include "bloom/head.h"

#include "bloom/sorted_run.h"

#define PART_ITEM_SIZE 48
#define MAX_GROUPS 8

void head_add(struct head *head, struct part part) {
    if ((head->count & (head->count - 1)) == 0) {
        head->parts = reallocate(head->parts, 2 * (size_t)head->count, sizeof part);
    }
    head->parts[head->count++] = part;
    head->frozen_count += part.kind != KIND_RUN;
}

void head_free(struct head *head) {
    free(head->parts);
    *head = EMPTY_HEAD;
}

static void put_part(struct buffer *record, const struct part *part) {
    put_u32(record, part->number);
    put_u32(record, part->kind | (uint32_t)part->depth << 8 | (uint32_t)part->group_count << 16);
    put_u64(record, part->first);
    put_u32(record, part->count);
    put_u32(record, part->removal_count);
    put_u32(record, part->size);
    put_u32(record, part->salt);
    put_u64(record, (uint64_t)part->epoch);
    put_u64(record, part->checksum);
}

static struct part take_part(struct cursor *cursor, const struct settings *settings) {
    struct part part = {take_u32(cursor), .key_bits = (uint8_t)settings->key_bits};
    uint32_t bytes = take_u32(cursor);
    part.kind = bytes & 0xff;
    part.depth = bytes >> 8 & 0xff;
    part.group_count = bytes >> 16 & 0xff;
    part.first = take_u64(cursor);
    part.count = take_u32(cursor);
    part.removal_count = take_u32(cursor);
    part.size = take_u32(cursor);
    part.salt = take_u32(cursor);
    part.epoch = (int64_t)take_u64(cursor);
    part.checksum = take_u64(cursor);
    return part;
}

void head_encode(const struct head *head, const struct settings *settings, uint32_t shard,
                 struct buffer *record) {
    record->size = 0;
    put_u64(record, settings->id);
    put_u32(record, shard | FORMAT_VERSION << 16);
    put_u64(record, head->fold_id);
    put_u32(record, head->next_part);
    for (uint32_t i = 0; i < head->count; i++) {
        put_part(record, &head->parts[i]);
    }
    put_checksum(record);
}

static bool is_run_valid(const struct part *run, const struct part *before) {
    if (run->depth > run->key_bits - BUCKET_BITS || run->first << run->depth != 0 ||
        run->count == 0 || run->count > MAX_RUN_COUNT || run->size != sorted_run_size(run)) {
        return false;
    }
    return !before || run->first > last_key_of(before->first, before->depth) ||
           (run->first == before->first && run->depth == before->depth &&
            run->epoch >= before->epoch);
}

static bool is_layer_valid(const struct part *layer) {
    return layer->group_count >= (layer->kind == KIND_TABLE ? MAX_GROUPS : 1) &&
           layer->group_count <= MAX_GROUPS && layer->depth == 0 && layer->size > 0 &&
           layer->size <= MAX_PART_SIZE && layer->size % (64 * layer->group_count) == 0;
}

bool head_is_valid(const struct head *head, const struct settings *settings) {
    bool ok = head->next_part >= PART_FIRST_NUMBERED && head->next_part < INT32_MAX &&
              (head->count == 0 || settings->scheme == SCHEME_BLOCKED);
    for (uint32_t i = 0; ok && i < head->count; i++) {
        const struct part *part = &head->parts[i];
        ok = part->epoch >= 0 && part->epoch < MAX_TIME && part->removal_count <= part->count &&
             (part->kind == KIND_RUN) == (i >= head->frozen_count);
        if (part->kind > KIND_TABLE) {
            ok &= head->format == 1;
            continue;
        }
        ok = ok && part->number >= PART_FIRST_NUMBERED && part->number < head->next_part &&
             (part->kind == KIND_RUN ? is_run_valid(part, i > head->frozen_count ? part - 1 : NULL)
                                     : is_layer_valid(part));
    }
    return ok;
}

bool head_decode(struct span record, const struct settings *settings, uint32_t shard,
                 struct head *head) {
    struct cursor cursor;
    *head = EMPTY_HEAD;
    if (!cursor_open(record, &cursor) || take_u64(&cursor) != settings->id ||
        take_u32(&cursor) != (shard | FORMAT_VERSION << 16)) {
        return false;
    }
    head->fold_id = take_u64(&cursor);
    head->next_part = take_u32(&cursor);
    while (cursor.rest.size >= PART_ITEM_SIZE) {
        head_add(head, take_part(&cursor, settings));
    }
    return !cursor.is_overrun && cursor.rest.size == 0 && head_is_valid(head, settings);
}

struct range head_range(const struct head *head, uint64_t key) {
    const struct part *parts = head->parts;
    uint32_t begin = head->frozen_count;
    for (uint32_t end = head->count; begin < end;) {
        uint32_t middle = begin + (end - begin) / 2;
        if (last_key_of(parts[middle].first, parts[middle].depth) < key) {
            begin = middle + 1;
        } else {
            end = middle;
        }
    }
    uint32_t end = begin;
    while (end < head->count && parts[end].first <= key) {
        end++;
    }
    int depth = end > begin ? parts[begin].depth : 0;
    // A gap's range ends at the first bit in which the key differs from either neighbour's.
    for (uint32_t i = MAX(begin, head->frozen_count + 1) - 1;
         end == begin && i <= begin && i < head->count; i++) {
        depth = MAX(depth, __builtin_clzll(key ^ parts[i].first) + 1);
    }
    uint64_t first = key_of(key, (unsigned)depth);
    return (struct range){first, last_key_of(first, (unsigned)depth), (uint8_t)depth, begin, end};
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
    } else if (part < PART_FIRST_NUMBERED) {
        fail_as(error, ERROR_DAMAGED, "%s of shard %u", names[part], shard);
    } else {
        fail_as(error, ERROR_DAMAGED, "run or layer %u of shard %u", part - PART_FIRST_NUMBERED,
                shard);
    }
    return error_append(error, " is missing, cut short or changed");
}
