#include "journal/record.h"

#define KIND_BITS 8
#define TIME_OFFSET 16

static const uint8_t item_sizes[OP_KIND_COUNT] = {
    [OP_SETTLE] = RANGE_ITEM_SIZE,  [OP_RELEASE] = RANGE_ITEM_SIZE, [OP_CLAIM] = DIGEST_ITEM_SIZE,
    [OP_INSERT] = DIGEST_ITEM_SIZE, [OP_FORGET] = DIGEST_ITEM_SIZE, [OP_VOID] = VOID_ITEM_SIZE,
    [OP_COUNT] = sizeof(uint64_t),  [OP_GUARD] = sizeof(uint64_t),
};

void record_begin(struct buffer *bytes, const struct record_header *header) {
    put_u32(bytes, 0);
    put_u32(bytes, header->sequence);
    put_u64(bytes, header->worker);
    put_u64(bytes, (uint64_t)header->time);
    put_u64(bytes, header->segment_id);
}

char *record_add(struct buffer *bytes, enum operation_kind kind, size_t count) {
    assert(count < 1U << (32 - KIND_BITS));
    put_u32(bytes, kind | (uint32_t)count << KIND_BITS);
    return buffer_extend(bytes, count * item_sizes[kind]);
}

void record_add_items(struct buffer *bytes, enum operation_kind kind, struct span items) {
    if (items.size > 0) {
        assert(item_sizes[kind] > 0);
        memcpy(record_add(bytes, kind, items.size / item_sizes[kind]), items.data, items.size);
    }
}

void record_end(struct buffer *bytes, size_t start) {
    store_u32(bytes->data + start, (uint32_t)(bytes->size - start + JOURNAL_CHECKSUM_SIZE));
    put_u64(bytes, checksum_of(span_after(buffer_span(bytes), start)));
}

void record_restamp(struct buffer *record, int64_t time) {
    store_u64(record->data + TIME_OFFSET, (uint64_t)time);
    record->size -= JOURNAL_CHECKSUM_SIZE;
    record_end(record, 0);
}

bool record_is_intact(struct span record) {
    return record.size >= JOURNAL_HEADER_SIZE + JOURNAL_CHECKSUM_SIZE &&
           record.size == record_size(record) && cursor_open(record, &(struct cursor){0});
}

bool records_are_intact(struct span bytes) {
    while (record_size(bytes) <= bytes.size &&
           record_is_intact((struct span){bytes.data, record_size(bytes)})) {
        bytes = span_after(bytes, record_size(bytes));
    }
    return bytes.size == 0;
}

struct span record_read(struct span record, struct record_header *header) {
    *header = (struct record_header){load_u32(record.data + 4), load_u64(record.data + 8),
                                     (int64_t)load_u64(record.data + TIME_OFFSET),
                                     load_u64(record.data + 24)};
    return (struct span){record.data + JOURNAL_HEADER_SIZE,
                         record.size - JOURNAL_HEADER_SIZE - JOURNAL_CHECKSUM_SIZE};
}

bool record_next_operation(struct span *operations, struct operation *operation) {
    if (operations->size < sizeof(uint32_t)) {
        return false;
    }
    uint32_t word = load_u32(operations->data);
    uint32_t kind = word & ((1U << KIND_BITS) - 1);
    struct span rest = span_after(*operations, sizeof word);
    *operation = (struct operation){(enum operation_kind)kind, word >> KIND_BITS, rest.data};
    if (kind >= OP_KIND_COUNT || operation->count * item_sizes[kind] > rest.size) {
        return false;
    }
    *operations = span_after(rest, operation->count * item_sizes[kind]);
    return true;
}
