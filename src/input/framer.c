#include "input/framer.h"

#include "base/simd.h"
#include "input/reader.h"
#include "key/text.h"

// The text is searched in blocks, and the last may reach past its end.
#define BLOCK_SIZE 64

// The longest record and the first byte of its end.
#define LARGEST_CAPACITY (RECORD_MAX_SIZE + 1)

static void resize(struct queue *text, size_t capacity) {
    text->data = reallocate(text->data, capacity + BLOCK_SIZE, 1);
    text->capacity = capacity;
}

void framer_restart(struct framer *framer) {
    *framer = (struct framer){.ending = framer->ending, .text.data = framer->text.data};
    resize(&framer->text, FLOW_STEP);
}

// A bit for each of the first `size` bytes of the block that equals either byte.
static inline uint64_t find_in_block(const char *block, size_t size, simd_bytes one,
                                     simd_bytes other) {
    uint64_t found = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_SIZE; i += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(block + i);
        found |= (uint64_t)simd_mask((bytes == one) | (bytes == other)) << i;
    }
    return size < BLOCK_SIZE ? found & (((uint64_t)1 << size) - 1) : found;
}

// A CR ends its line at once, since waiting for a possible LF would stall a live pipe.
static bool completes_crlf(const struct framer *framer, size_t offset) {
    const char *data = framer->text.data;
    return framer->ending == ENDS_IN_CR_OR_LF && data[offset] == '\n' &&
           (offset > 0 ? data[offset - 1] : framer->last_dropped) == '\r';
}

size_t framer_split(struct framer *framer, struct span *lines, size_t limit) {
    unsigned char usual_end = framer->ending == ENDS_IN_NUL ? 0 : '\n';
    unsigned char other_end = framer->ending == ENDS_IN_CR_OR_LF ? '\r' : usual_end;
    simd_bytes one = (simd_bytes){0} + usual_end;
    simd_bytes other = (simd_bytes){0} + other_end;

    const char *data = framer->text.data;
    size_t end = framer->text.end;
    size_t start = framer->text.start;
    size_t count = 0;
    for (size_t block = framer->searched; block < end; block += BLOCK_SIZE) {
        uint64_t ends = find_in_block(data + block, end - block, one, other);
        for (; ends != 0; ends &= ends - 1) {
            size_t stop = block + (size_t)__builtin_ctzll(ends);
            if (stop > start || !completes_crlf(framer, stop)) {
                lines[count++] = (struct span){data + start, stop - start};
            }
            start = stop + 1;
            if (count == limit) {
                framer->text.start = framer->searched = start;
                framer->line_count += count;
                return count;
            }
        }
    }
    framer->text.start = start;
    framer->searched = end;
    if (framer->flow == FLOW_END && start < end) {
        lines[count++] = framer_take_piece(framer, SIZE_MAX);
    }
    framer->line_count += count;
    return count;
}

bool framer_next_line(struct framer *framer, struct span *line) {
    return framer_split(framer, line, 1) > 0;
}

struct span framer_take_piece(struct framer *framer, size_t limit) {
    struct span piece = queue_span(&framer->text);
    piece.size = MIN(piece.size, limit);
    framer->text.start += piece.size;
    framer->searched = MAX(framer->searched, framer->text.start);
    return piece;
}

struct span framer_first_line(const struct framer *framer, struct span text) {
    text = span_between(text.data, span_find(text, framer->ending == ENDS_IN_NUL ? 0 : '\n'));
    return framer->ending == ENDS_IN_CR_OR_LF ? span_between(text.data, span_find(text, '\r'))
                                              : text;
}

uint64_t framer_count_lines(const struct framer *framer, size_t size) {
    const char *data = framer->text.data;
    size_t start = framer->text.start;
    size_t first_end = framer_first_line(framer, (struct span){data + start, size}).size;
    uint64_t count = 0;
    for (size_t i = first_end; i < size; i++) {
        count += framer_ends_line(framer, data[start + i]) && !completes_crlf(framer, start + i);
    }
    return count;
}

void framer_advance(struct framer *framer, size_t size) {
    framer->line_count += framer_count_lines(framer, size);
    framer_take_piece(framer, size);
}

void framer_rewind(struct framer *framer, struct place place) {
    framer->text.start = framer->searched = (size_t)(place.offset - framer->dropped);
    framer->line_count = place.lines_before;
}

static size_t kept_start(const struct framer *framer) {
    return framer->kept ? (size_t)(framer->kept->offset - framer->dropped) : framer->text.start;
}

bool framer_is_full(const struct framer *framer) {
    return framer->text.end - kept_start(framer) == LARGEST_CAPACITY;
}

// It doubles when less than a quarter of a step would be free.
size_t framer_capacity_needed(const struct framer *framer) {
    size_t capacity = framer->text.capacity;
    if (framer->text.end - kept_start(framer) <= capacity - FLOW_STEP / 4) {
        return capacity;
    }
    return capacity * 2 < RECORD_MAX_SIZE ? capacity * 2 : LARGEST_CAPACITY;
}

void framer_make_room(struct framer *framer) {
    struct queue *text = &framer->text;
    size_t capacity = framer_capacity_needed(framer);
    size_t dropped = kept_start(framer);
    if (dropped > 0) {
        framer->last_dropped = text->data[dropped - 1];
        memmove(text->data, text->data + dropped, text->end - dropped);
        text->start -= dropped;
        text->end -= dropped;
        framer->searched -= dropped;
        framer->dropped += dropped;
    }
    if (capacity > text->capacity) {
        resize(text, capacity);
    }
}
