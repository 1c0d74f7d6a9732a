// Bytes that grow. All zero is an empty buffer.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/span.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

// Makes room for `extra` more bytes and returns where they would go; the size stays.
char *buffer_reserve(struct buffer *buffer, size_t extra);

// Grows the size by `extra` unset bytes and returns them. A buffer that is only ever extended by
// one struct type is an array of that type.
void *buffer_extend(struct buffer *buffer, size_t extra);

void buffer_append(struct buffer *buffer, const void *data, size_t size);

// Leaves a NUL after the text, which the size does not count.
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

void buffer_free(struct buffer *buffer);

static inline struct span buffer_span(const struct buffer *buffer) {
    return (struct span){buffer->data, buffer->size};
}
