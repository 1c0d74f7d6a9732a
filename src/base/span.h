// Bytes that someone else owns.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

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
