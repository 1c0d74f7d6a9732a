#include "key/csv.h"

#include "key/text.h"

// NULL unless the text starts with a quoted cell.
static const char *opening_quote(struct span text, char delimiter) {
    const char *at = text.data;
    while (at < span_end(text) && *at == ' ' && delimiter != ' ') {
        at++;
    }
    return at < span_end(text) && *at == '"' ? at : NULL;
}

// `end` if there is none.
static const char *closing_quote(const char *at, const char *end) {
    for (;; at += 2) {
        at = span_find(span_between(at, end), '"');
        if (end - at < 2 || at[1] != '"') {
            return at;
        }
    }
}

bool csv_next_cell(struct csv_cells *cells, struct span *cell) {
    if (cells->done) {
        return false;
    }
    const char *end = span_end(cells->rest);
    const char *quote = opening_quote(cells->rest, cells->delimiter);
    const char *unquoted = quote ? closing_quote(quote + 1, end) : cells->rest.data;
    const char *stop =
        cells->delimiter ? span_find(span_between(unquoted, end), cells->delimiter) : end;
    *cell = span_between(cells->rest.data, stop);
    cells->done = stop == end;
    cells->rest = span_between(cells->done ? end : stop + 1, end);
    return true;
}

bool csv_cell_at(struct span row, char delimiter, size_t index, struct span *cell) {
    struct csv_cells cells = {.rest = row, .delimiter = delimiter};
    for (size_t i = 0; csv_next_cell(&cells, cell); i++) {
        if (i == index) {
            return true;
        }
    }
    return false;
}

struct span csv_cell_value(struct span cell, char *scratch) {
    const char *open = opening_quote(cell, 0);
    if (!open) {
        return cell;
    }
    const char *end = span_end(cell);
    if (span_find(span_between(open + 1, end), '"') == end - 1) {
        return span_between(open + 1, end - 1);
    }
    const char *close = closing_quote(open + 1, end);
    char *out = scratch;
    for (const char *at = open + 1; at < end; at++) {
        if (at != close) {
            *out++ = *at;
            at += at < close && *at == '"';
        }
    }
    return span_between(scratch, out);
}

static bool csv_cell_is_empty(struct span cell) {
    cell = trim(cell);
    if (cell.size >= 2 && cell.data[0] == '"' && span_end(cell)[-1] == '"') {
        cell = trim((struct span){cell.data + 1, cell.size - 2});
    }
    return cell.size == 0;
}

bool csv_row_is_empty(struct span row, char delimiter) {
    struct csv_cells cells = {.rest = row, .delimiter = delimiter};
    for (struct span cell; csv_next_cell(&cells, &cell);) {
        if (!csv_cell_is_empty(cell)) {
            return false;
        }
    }
    return true;
}

static bool is_delimiter(char c, const char *delimiters) {
    return c != 0 && strchr(delimiters, c);
}

static bool starts_cell(struct span line, const char *quote, const char *delimiters) {
    for (const char *at = quote; at > line.data && !is_delimiter(at[-1], delimiters); at--) {
        if (at[-1] != ' ') {
            return false;
        }
    }
    return true;
}

static bool ends_cell(struct span line, const char *quote, const char *delimiters) {
    for (const char *at = quote + 1; at < span_end(line) && !is_delimiter(*at, delimiters); at++) {
        if (!is_blank(*at)) {
            return false;
        }
    }
    return true;
}

enum csv_line_end csv_scan_line(struct span line, const char *delimiters, bool starts_in_quotes) {
    const char *end = span_end(line);
    const char *at = line.data;
    if (starts_in_quotes) {
        at = closing_quote(at, end);
        if (at == end) {
            return CSV_IN_QUOTES;
        }
        if (!ends_cell(line, at++, delimiters)) {
            return CSV_STRAY_QUOTE;
        }
    }
    for (; (at = span_find(span_between(at, end), '"')) < end; at++) {
        if (starts_cell(line, at, delimiters)) {
            at = closing_quote(at + 1, end);
            if (at == end) {
                return CSV_IN_QUOTES;
            }
        }
    }
    return CSV_ROW_ENDS;
}
