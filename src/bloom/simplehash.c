#include "bloom/simplehash.h"

#include "base/codec.h"
#include "base/span.h"

// Python's "surrogateescape": a byte that is not UTF-8 stands for this plus its value.
#define ESCAPED_BYTE 0xdc00

static uint32_t take_code_point(struct span *text) {
    uint32_t point;
    size_t size = utf8_decode(*text, &point);
    point = size ? point : ESCAPED_BYTE + (uint32_t)(unsigned char)text->data[0];
    *text = span_after(*text, size ? size : 1);
    return point;
}

struct digest simplehash_digest(const struct settings *settings, struct span key,
                                uint32_t *offsets) {
    const struct seeds *seeds = &settings->seeds;
    uint32_t sums[MAX_SEEDS] = {0};
    while (key.size > 0) {
        uint32_t point = take_code_point(&key);
        for (uint32_t i = 0; i < seeds->count; i++) {
            sums[i] = sums[i] * (seeds->values[i] + 1) + point;
        }
    }
    char stored[sizeof sums];
    for (size_t i = 0; i < seeds->count; i++) {
        offsets[i] = sums[i] & (UINT32_MAX >> (32 - settings->bits));
        store_u32(stored + i * sizeof(uint32_t), offsets[i]);
    }
    return (struct digest){.fingerprint =
                               checksum_of((struct span){stored, seeds->count * sizeof(uint32_t)})};
}

struct layer simplehash_layer(const struct settings *settings) {
    size_t block_count = (simplehash_size(settings) + GROUP_SIZE - 1) / GROUP_SIZE;
    return (struct layer){
        .part = PART_BITMAP, .block_count = (uint32_t)block_count, .group_count = 1};
}
