// Little-endian fields of the stored formats, and their hashes and ids.
#pragma once

#include "base/buffer.h"

#include <endian.h>

// xxHash is inlined: a call into the shared library would cost as much as hashing a URL.
#ifndef __clang_analyzer__ // which would classify the library's code as ours
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

static inline uint64_t load_u64(const char *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return le64toh(value);
}

static inline uint32_t load_u32(const char *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

static inline void store_u64(char *bytes, uint64_t value) {
    value = htole64(value);
    memcpy(bytes, &value, sizeof value);
}

static inline void store_u32(char *bytes, uint32_t value) {
    value = htole32(value);
    memcpy(bytes, &value, sizeof value);
}

void put_u64(struct buffer *record, uint64_t value);
void put_u32(struct buffer *record, uint32_t value);

// Ends a record with a checksum of all that it holds.
void put_checksum(struct buffer *record);

// Reads fields in turn. Past the end it yields zeros and sets `is_overrun`, to be checked once.
struct cursor {
    struct span rest;
    bool is_overrun;
};

// False if the record does not end in its checksum. The cursor covers what precedes it.
bool cursor_open(struct span record, struct cursor *cursor);
uint64_t take_u64(struct cursor *cursor);
uint32_t take_u32(struct cursor *cursor);

uint64_t checksum_of(struct span bytes);

// Never 0, which stands for "none".
uint64_t random_id(void);
