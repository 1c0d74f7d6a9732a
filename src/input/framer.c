#include "input/framer.h"

#include "base/simd.h"
#include "key/text.h"

#define BLOCK_SIZE STREAM_PADDING

// A bit for each of the first `size` bytes of the block that may end a line.
static inline uint64_t find_ends(enum line_ending ending, const char *block, size_t size) {
    unsigned char usual_end = ending == ENDS_IN_NUL ? 0 : '\n';
    unsigned char other_end = ending == ENDS_IN_CR_OR_LF ? '\r' : usual_end;
    uint64_t found = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_SIZE; i += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(block + i);
        found |= (uint64_t)simd_mask((bytes == usual_end) | (bytes == other_end)) << i;
    }
    return size < BLOCK_SIZE ? found & (((uint64_t)1 << size) - 1) : found;
}

// A CR ends its line at once, since waiting for a possible LF would stall a live pipe.
static bool completes_crlf(enum line_ending ending, const char *at) {
    return ending == ENDS_IN_CR_OR_LF && at[0] == '\n' && at[-1] == '\r';
}

size_t framer_split(struct framer *framer, struct span *lines, size_t limit) {
    struct stream *text = framer->text;
    enum line_ending ending = framer->ending;
    const char *data = text->data;
    size_t end = text->end;
    size_t start = text->start;
    size_t count = 0;
    for (size_t block = start + framer->searched_size; block < end && count < limit;
         block += BLOCK_SIZE) {
        uint64_t ends = find_ends(ending, data + block, end - block);
        for (; ends != 0 && count < limit; ends &= ends - 1) {
            size_t stop = block + (size_t)__builtin_ctzll(ends);
            if (stop > start || !completes_crlf(ending, data + stop)) {
                lines[count++] = (struct span){data + start, stop - start};
            }
            start = stop + 1;
        }
    }
    if (count < limit && text->flow == FLOW_END && start < end) {
        lines[count++] = (struct span){data + start, end - start};
        start = end;
    }
    text->start = start;
    framer->searched_size = count < limit ? end - start : 0;
    framer->line_count += count;
    return count;
}

struct span framer_first_line(const struct framer *framer, struct span text) {
    text = span_between(text.data, span_find(text, framer->ending == ENDS_IN_NUL ? 0 : '\n'));
    return framer->ending == ENDS_IN_CR_OR_LF ? span_between(text.data, span_find(text, '\r'))
                                              : text;
}

uint64_t framer_count_lines(const struct framer *framer, size_t size) {
    const char *start = stream_span(framer->text).data;
    uint64_t count = 0;
    for (size_t block = 0; block < size; block += BLOCK_SIZE) {
        uint64_t ends = find_ends(framer->ending, start + block, size - block);
        for (; ends != 0; ends &= ends - 1) {
            count += !completes_crlf(framer->ending, start + block + __builtin_ctzll(ends));
        }
    }
    return count;
}

void framer_advance(struct framer *framer, size_t size) {
    framer->line_count += framer_count_lines(framer, size);
    framer->text->start += size;
    framer->searched_size = less_by(framer->searched_size, size);
}

void framer_rewind(struct framer *framer, struct place place) {
    framer->text->start = (size_t)(place.offset - framer->text->dropped);
    framer->searched_size = 0;
    framer->line_count = place.lines_before;
}
