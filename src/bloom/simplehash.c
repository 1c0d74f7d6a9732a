#include "bloom/simplehash.h"

#include "base/codec.h"

// Python's "surrogateescape": a byte that is not UTF-8 stands for this plus its value.
#define ESCAPED_BYTE 0xdc00

static uint32_t take_code_point(struct span *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text->data;
    size_t size = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t point = size == 1 ? bytes[0] : bytes[0] & (0x7fU >> size);
    bool is_valid = size == 1 || (bytes[0] >= 0xc0 && bytes[0] < 0xf8 && size <= text->size);
    for (size_t i = 1; is_valid && i < size; i++) {
        is_valid = (bytes[i] & 0xc0) == 0x80;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    if (!is_valid || point < least[size] || point > 0x10ffff || point >> 11 == 0xd800 >> 11) {
        point = ESCAPED_BYTE + bytes[0];
        size = 1;
    }
    *text = span_after(*text, size);
    return point;
}

void simplehash_digest(const struct settings *settings, struct span key, uint32_t *offsets,
                       struct entry *entry) {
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
    entry->fingerprint = checksum_of((struct span){stored, seeds->count * sizeof(uint32_t)});
    entry->block = 0;
}

struct layer simplehash_layer(const struct settings *settings) {
    size_t block_count = (simplehash_size(settings) + GROUP_SIZE - 1) / GROUP_SIZE;
    return (struct layer){
        .part = PART_BITMAP, .block_count = (uint32_t)block_count, .group_count = 1};
}
