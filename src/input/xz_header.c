// See "The .xz File Format", sections 2.1.1, 3.1 and 5.3.1.
#include "input/xz_header.h"

#include <sys/param.h>

#define STREAM_MAGIC "\3757zXZ"
#define STREAM_HEADER_SIZE 12
#define LZMA2_FILTER 0x21

// The filters end with LZMA2: its id, the size 1, and the dictionary's size in one byte. Only zeros
// stand between that and the header's checksum.
static uint64_t dictionary_of_block(struct span block) {
    const unsigned char *bytes = (const unsigned char *)block.data;
    size_t end = block.size > 0 ? bytes[0] * (size_t)4 : 0;
    if (end > block.size) {
        return 0;
    }
    while (end > 3 && bytes[end - 1] == 0) {
        end--;
    }
    if (end < 3 || bytes[end - 3] != LZMA2_FILTER || bytes[end - 2] != 1) {
        return 0;
    }
    unsigned code = bytes[end - 1] & 0x3fU;
    return (uint64_t)(2 | (code & 1)) << (code / 2 + 11);
}

uint64_t xz_dictionary_size(struct span bytes) {
    uint64_t largest = 0;
    for (const char *stream;
         (stream = memmem(bytes.data, bytes.size, STREAM_MAGIC, sizeof STREAM_MAGIC));) {
        bytes =
            span_after(bytes, MIN((size_t)(stream - bytes.data) + STREAM_HEADER_SIZE, bytes.size));
        largest = MAX(largest, dictionary_of_block(bytes));
    }
    return largest;
}
