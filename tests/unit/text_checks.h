// Checks of text, for the tests of src/input and src/key.
#pragma once

#include "base/buffer.h"
#include "unit/testing.h"

#include <sys/param.h>

static inline void assert_span(struct span actual, struct span expected) {
    if (!span_equal(actual, expected)) {
        fail_msg("got \"%.*s\" (%zu bytes), not \"%.*s\" (%zu bytes)", (int)MIN(actual.size, 400),
                 actual.size ? actual.data : "", actual.size, (int)MIN(expected.size, 400),
                 expected.size ? expected.data : "", expected.size);
    }
}

// NULL stands for no text.
static inline void assert_text(const struct buffer *actual, const char *expected) {
    assert_span(buffer_span(actual), span_of(expected ? expected : ""));
}

static inline void append_repeated(struct buffer *text, const char *piece, size_t count) {
    size_t size = strlen(piece) * count;
    char *start = buffer_extend(text, size);
    size_t done = MIN(strlen(piece), size);
    memcpy(start, piece, done);
    for (; done < size; done *= 2) {
        memcpy(start + done, start, MIN(done, size - done));
    }
}

// The same sequence on every run and machine.
static inline size_t random_below(uint64_t *seed, size_t bound) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}

#define RANDOM_ITEM(seed, array) ((array)[random_below(seed, COUNT_OF(array))])
