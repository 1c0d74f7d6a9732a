#include "base/codec.h"

#include <bsd/stdlib.h>

void put_u64(struct buffer *record, uint64_t value) {
    store_u64(buffer_extend(record, sizeof value), value);
}

void put_u32(struct buffer *record, uint32_t value) {
    store_u32(buffer_extend(record, sizeof value), value);
}

void put_checksum(struct buffer *record) {
    put_u64(record, checksum_of(buffer_span(record)));
}

bool cursor_open(struct span record, struct cursor *cursor) {
    if (record.size < sizeof(uint64_t)) {
        return false;
    }
    *cursor = (struct cursor){.rest = {record.data, record.size - sizeof(uint64_t)}};
    return load_u64(record.data + cursor->rest.size) == checksum_of(cursor->rest);
}

static const char *take(struct cursor *cursor, size_t size) {
    static const char zeros[sizeof(uint64_t)];
    if (cursor->rest.size < size) {
        cursor->is_overrun = true;
        return zeros;
    }
    cursor->rest = span_after(cursor->rest, size);
    return cursor->rest.data - size;
}

uint64_t take_u64(struct cursor *cursor) {
    return load_u64(take(cursor, sizeof(uint64_t)));
}

uint32_t take_u32(struct cursor *cursor) {
    return load_u32(take(cursor, sizeof(uint32_t)));
}

uint64_t checksum_of(struct span bytes) {
    return XXH3_64bits(bytes.size ? bytes.data : "", bytes.size);
}

uint64_t random_id(void) {
    uint64_t id;
    arc4random_buf(&id, sizeof id);
    return id | 1;
}
