#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

char *buffer_reserve(struct buffer *buffer, size_t extra) {
    if (!buffer->data || extra > buffer->capacity - buffer->size) {
        buffer->capacity = MAX(buffer->size + extra, buffer->capacity + buffer->capacity / 2 + 64);
        buffer->data = reallocate(buffer->data, buffer->capacity, 1);
    }
    return buffer->data + buffer->size;
}

void *buffer_extend(struct buffer *buffer, size_t extra) {
    char *added = buffer_reserve(buffer, extra);
    buffer->size += extra;
    return added;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (size > 0) {
        memcpy(buffer_extend(buffer, size), data, size);
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);

    va_start(args, format);
    vsnprintf(buffer_reserve(buffer, size + 1), size + 1, format, args);
    va_end(args);
    buffer->size += size;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}
