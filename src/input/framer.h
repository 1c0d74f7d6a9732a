// Holds a stretch of one file's text and splits it into lines. The text moves only in
// framer_make_room(), and no byte is searched twice, however long its line.
#pragma once

#include "input/flow.h"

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

struct framer {
    enum line_ending ending;
    struct queue text; // its start is that of the next line
    enum flow flow;    // what the last addition to the text returned
    size_t searched;   // no line ends between the start and here
    uint64_t line_count;
    const struct place *kept; // set by a format that will rewind to there; NULL for the next line
    uint64_t dropped;         // bytes of the file that are no longer held
    char last_dropped;
};

// Gets ready for the start of a text. Before the first call, all but `ending` must be zero. The
// caller frees the text's data.
void framer_restart(struct framer *framer);

// Gives a line without its end. A last line that has none is given after FLOW_END, but not after
// FLOW_FAILED.
bool framer_next_line(struct framer *framer, struct span *line);

// A faster way to take up to `limit` lines, which is at least one.
size_t framer_split(struct framer *framer, struct span *lines, size_t limit);

// Gives up to `limit` bytes, without counting the lines in them; the next line is what remains.
struct span framer_take_piece(struct framer *framer, size_t limit);

// The rest is for formats whose records need not be lines, and for the reader.

static inline bool framer_ends_line(const struct framer *framer, char c) {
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
    return (struct place){framer->dropped + framer->text.start, framer->line_count};
}

// Of the line that was given last.
static inline struct place framer_place_of(const struct framer *framer, struct span line) {
    return (struct place){framer->dropped + (size_t)(line.data - framer->text.data),
                          framer->line_count - 1};
}

// The place must still be held.
void framer_rewind(struct framer *framer, struct place place);

// Whether the text that is kept is more than a record may be, so that no room can be made.
bool framer_is_full(const struct framer *framer);

// The capacity that the text has after framer_make_room().
size_t framer_capacity_needed(const struct framer *framer);

// Drops the text that is not kept, and leaves room to add to the rest.
void framer_make_room(struct framer *framer);
