// Splits the text that a stream has at hand into lines. No byte is searched twice, however long its
// line.
#pragma once

#include "input/stream.h"

enum line_ending {
    ENDS_IN_CR_OR_LF, // and CRLF is one end
    ENDS_IN_LF,
    ENDS_IN_NUL,
};

// The start of a line, which stays meaningful when the text moves.
struct place {
    uint64_t offset;
    uint64_t lines_before;
};

// Set the first two, and leave the rest zero.
struct framer {
    struct stream *text; // its start is that of the next line
    enum line_ending ending;
    size_t searched_size; // no line ends this far from the start
    uint64_t line_count;
};

// Gives up to `limit` lines, without their ends. A last line that has none is given after FLOW_END,
// but not after FLOW_FAILED.
size_t framer_split(struct framer *framer, struct span *lines, size_t limit);

static inline bool framer_next_line(struct framer *framer, struct span *line) {
    return framer_split(framer, line, 1) > 0;
}

static inline bool framer_ends_line(const struct framer *framer, int c) {
    return framer->ending == ENDS_IN_NUL
               ? c == 0
               : c == '\n' || (c == '\r' && framer->ending == ENDS_IN_CR_OR_LF);
}

// The text up to its first line end, or all of it.
struct span framer_first_line(const struct framer *framer, struct span text);

// How many lines end in the next `size` bytes.
uint64_t framer_count_lines(const struct framer *framer, size_t size);

// Passes over the next `size` bytes.
void framer_advance(struct framer *framer, size_t size);

static inline struct place framer_next_place(const struct framer *framer) {
    return (struct place){stream_offset(framer->text), framer->line_count};
}

// Of the line that was given last.
static inline struct place framer_place_of(const struct framer *framer, struct span line) {
    return (struct place){framer->text->dropped + (size_t)(line.data - framer->text->data),
                          framer->line_count - 1};
}

// The place must still be held.
void framer_rewind(struct framer *framer, struct place place);
