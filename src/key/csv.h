// The cells of one CSV or TSV row, read as spreadsheets read them: a quote is special only at the
// start of a cell (spaces may precede it), "" in a quoted cell is one quote, and text after the
// closing quote belongs to the cell. A delimiter of 0 makes the whole row one cell.
#pragma once

#include "base/span.h"

// Set the first two fields to a row and its delimiter.
struct csv_cells {
    struct span rest;
    char delimiter;
    bool done;
};

// Gives each cell as it is written, with its quotes.
bool csv_next_cell(struct csv_cells *cells, struct span *cell);

// Counts from 0. False if the row is too short.
bool csv_cell_at(struct span row, char delimiter, size_t index, struct span *cell);

// A part of the cell where possible, or else text at `scratch`, which must be as large as the cell.
struct span csv_cell_value(struct span cell, char *scratch);

// Whether its cells hold nothing but blanks, quoted or not.
bool csv_row_is_empty(struct span row, char delimiter);

enum csv_line_end {
    CSV_ROW_ENDS,
    CSV_IN_QUOTES,   // the row goes on in the next line
    CSV_STRAY_QUOTE, // the quote from an earlier line ends in mid-cell, so it was a mistake
};

// How a line leaves its row. Any character of `delimiters` separates cells.
enum csv_line_end csv_scan_line(struct span line, const char *delimiters, bool starts_in_quotes);
