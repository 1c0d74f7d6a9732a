// What every file needs: the basic headers, sizes, and spans, which are bytes that another owns.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> // MIN(), MAX() and roundup()

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

// A subtraction that stops at 0.
static inline uint64_t less_by(uint64_t count, uint64_t removed) {
    return count > removed ? count - removed : 0;
}

// Not NUL-terminated, and may hold NULs.
struct span {
    const char *data;
    size_t size;
};

static inline struct span span_of(const char *text) {
    return (struct span){text, strlen(text)};
}

static inline bool span_equal(struct span a, struct span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_starts_with(struct span span, const char *prefix) {
    size_t size = strlen(prefix);
    return span.size >= size && span_equal((struct span){span.data, size}, span_of(prefix));
}

// What follows the first `count` bytes.
static inline struct span span_after(struct span span, size_t count) {
    return (struct span){span.data + count, span.size - count};
}

// The size of the character that `text` starts with, or 0 if that is not UTF-8. Not for empty text.
static inline size_t utf8_decode(struct span text, uint32_t *point) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t size = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *point = size == 1 ? bytes[0] : bytes[0] & (0x7fU >> size);
    bool is_valid = size == 1 || (bytes[0] >= 0xc0 && bytes[0] < 0xf8 && size <= text.size);
    for (size_t i = 1; is_valid && i < size; i++) {
        is_valid = (bytes[i] & 0xc0) == 0x80;
        *point = *point << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return is_valid && *point >= least[size] && *point <= 0x10ffff && !is_surrogate ? size : 0;
}
