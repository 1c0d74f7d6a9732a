// Joins lines into CSV rows, where a quoted cell holds line breaks. A quote that turns out never
// to close costs only its own line: the lines after it are read again as rows.
#pragma once

#include "input/framer.h"

// All zero is the state between rows.
struct rows {
    bool is_open; // a row has begun at `start`, and its quote is still open
    struct place start;
    uint64_t hopeless_before; // a quote left open by a line before this one never closes
};

struct row {
    struct span text;
    uint64_t line; // where it starts, from 1
    bool has_unclosed_quote;
};

// False if no whole row is left in the framer's text. Any of `delimiters` separates cells.
bool rows_next(struct rows *rows, struct framer *framer, const char *delimiters, struct row *row);

// From where the framer must keep its text.
struct place rows_kept(const struct rows *rows, const struct framer *framer);
