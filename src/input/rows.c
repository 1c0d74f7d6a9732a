#include "input/rows.h"

#include "key/csv.h"
#include "key/text.h"

static bool give_row(struct rows *rows, const struct framer *framer, struct span last_line,
                     bool has_unclosed_quote, struct row *row) {
    *row = (struct row){
        .text = span_between(framer_text_at(framer, rows->start), span_end(last_line)),
        .line = rows->start.lines_before + 1,
        .has_unclosed_quote = has_unclosed_quote,
    };
    rows->is_open = false;
    return true;
}

static bool give_first_line(struct rows *rows, struct framer *framer, struct row *row) {
    // A quote that opens in the lines just passed would meet the same end. Knowing so keeps a file
    // full of such lines from taking quadratic time.
    rows->hopeless_before = framer->line_count;
    framer_rewind(framer, rows->start);
    struct span line;
    framer_split(framer, &line, 1);
    return give_row(rows, framer, line, true, row);
}

static bool may_go_on(const struct rows *rows, const struct framer *framer) {
    return framer->ending != ENDS_IN_NUL && framer->line_count >= rows->hopeless_before;
}

bool rows_next(struct rows *rows, struct framer *framer, const char *delimiters, struct row *row) {
    for (struct span line; framer_split(framer, &line, 1) > 0;) {
        if (!rows->is_open) {
            rows->start = framer_place_of(framer, line);
        }
        enum csv_line_end end =
            csv_scan_line(rows->is_open ? line : trim(line), delimiters, rows->is_open);
        if (end == CSV_STRAY_QUOTE) {
            return give_first_line(rows, framer, row);
        }
        if (end == CSV_ROW_ENDS || !may_go_on(rows, framer)) {
            return give_row(rows, framer, line, end == CSV_IN_QUOTES, row);
        }
        rows->is_open = true;
    }
    if (rows->is_open && (framer->flow == FLOW_END || framer_is_full(framer, rows->start))) {
        return give_first_line(rows, framer, row);
    }
    return false;
}

struct place rows_kept(const struct rows *rows, const struct framer *framer) {
    return rows->is_open ? rows->start : framer_next_place(framer);
}
