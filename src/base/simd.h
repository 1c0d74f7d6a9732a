// Compares sixteen bytes at once. The compiler maps the vector type to whatever the machine has.
#pragma once

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define SIMD_WIDTH 16

typedef unsigned char simd_bytes __attribute__((vector_size(SIMD_WIDTH)));

// The result of a comparison: all ones where the comparison holds.
typedef signed char simd_flags __attribute__((vector_size(SIMD_WIDTH)));

static inline simd_bytes simd_load(const char *bytes) {
    simd_bytes loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

// Bit N is set if flag N is.
static inline uint32_t simd_mask(simd_flags flags) {
#ifdef __SSE2__
    return (uint32_t)_mm_movemask_epi8((__m128i)flags);
#else
    uint64_t halves[2];
    memcpy(halves, &flags, sizeof halves);
    uint32_t mask = 0;
    for (int i = 0; i < 2; i++) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
        halves[i] = __builtin_bswap64(halves[i]);
#endif
        // The product gathers the top bit of each byte into the top byte.
        mask |= (uint32_t)((halves[i] & 0x8080808080808080U) * 0x2040810204081U >> 56) << 8 * i;
    }
    return mask;
#endif
}

typedef uint32_t simd_words __attribute__((vector_size(SIMD_WIDTH)));
typedef int32_t simd_word_flags __attribute__((vector_size(SIMD_WIDTH)));

static inline uint32_t simd_word_mask(simd_word_flags flags) {
#ifdef __SSE2__
    return (uint32_t)_mm_movemask_ps((__m128)flags);
#else
    return (uint32_t)((flags[0] & 1) | (flags[1] & 2) | (flags[2] & 4) | (flags[3] & 8));
#endif
}
