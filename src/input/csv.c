// Each row of CSV or TSV below the header is a record.
//
// The first rows are read twice: once to learn the delimiter, the header, the wanted columns and
// where the data starts, and then as data. Whatever stands above the header is a title, and is
// passed over. For a column that is named, the header is the first row that has the name. For one
// that is numbered, there is a header only if rows without a URL in that column come before one
// with a URL; it is the first of the fullest among them. In doubt a row is data, so that none is
// lost. Of several columns, the first that has a name decides, or else the first.
#include "input/records.h"
#include "key/url.h"

#define USUAL_DELIMITERS ",;\t"
#define HEADER_MAX_SIZE (2 * MIB)

// When to stop looking for a header. A numbered column waits less, since its rows may be data.
#define MOST_ROWS_FOR_NAME 100
#define MOST_ROWS_FOR_NUMBER 10
#define MOST_URL_ROWS 3

struct table {
    struct records *records;
    struct framer *framer;
    struct span name;   // of the column that decides
    size_t number;      // of that column; 0 if it is named
    char delimiters[4]; // those that the file may still have, as a string

    bool is_in_row; // a row has begun at `row_start`, and its quote is still open
    struct place row_start;
    uint64_t hopeless_before; // a quote left open by a line before this one never closes

    // Until the layout is known, these are of the row that is most like a header so far.
    bool knows_layout;
    char delimiter;       // 0 if there is one column
    struct buffer header; // empty if there is none
    size_t header_width;
    struct place data_start;
    size_t column_indexes[KEY_MAX_VALUES]; // one for each selector, from 0

    // The search for the header.
    char given_delimiter; // by -d or a "sep=" line
    struct place first_row;
    size_t row_count;
    bool has_oversized_header;
    size_t url_row_count;
    size_t url_row_width; // the cells of the widest of those
    uint64_t url_columns; // in that row
    struct buffer scratch;
};

// Cells are read as spreadsheets read them: a quote is special only at the start of a cell (spaces
// may precede it), "" in a quoted cell is one quote, and text after the closing quote belongs to
// the cell.

struct cells {
    struct span rest;
    char delimiter; // 0 makes the whole row one cell
    bool done;
};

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

// Gives each cell as it is written, with its quotes.
static bool next_cell(struct cells *cells, struct span *cell) {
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

// Counts from 0. False if the row is too short.
static bool cell_at(struct span row, char delimiter, size_t index, struct span *cell) {
    struct cells cells = {.rest = row, .delimiter = delimiter};
    for (size_t i = 0; next_cell(&cells, cell); i++) {
        if (i == index) {
            return true;
        }
    }
    return false;
}

// A part of the cell where possible, or else text at `scratch`, which must be as large as the cell.
static struct span cell_value(struct span cell, char *scratch) {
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
        }
        if (at < close && *at == '"') {
            at++; // the second of a pair
        }
    }
    return span_between(scratch, out);
}

// Whether its cells hold nothing but blanks, quoted or not.
static bool is_empty_row(struct span row, char delimiter) {
    struct cells cells = {.rest = row, .delimiter = delimiter};
    for (struct span cell; next_cell(&cells, &cell);) {
        cell = trim(cell);
        bool is_quoted = cell.size >= 2 && cell.data[0] == '"' && span_end(cell)[-1] == '"';
        if ((is_quoted ? trim((struct span){cell.data + 1, cell.size - 2}) : cell).size > 0) {
            return false;
        }
    }
    return true;
}

// Lines are joined into rows where a quoted cell holds line breaks. A quote that turns out never to
// close costs only its own line: the lines after it are read again as rows.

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

enum line_end {
    ROW_ENDS,
    IN_QUOTES,   // the row goes on in the next line
    STRAY_QUOTE, // the quote from an earlier line ends in mid-cell, so it was a mistake
};

// How a line leaves its row. Any character of `delimiters` separates cells.
static enum line_end scan_line(struct span line, const char *delimiters, bool starts_in_quotes) {
    const char *end = span_end(line);
    const char *at = line.data;
    if (starts_in_quotes) {
        at = closing_quote(at, end);
        if (at == end) {
            return IN_QUOTES;
        }
        if (!ends_cell(line, at++, delimiters)) {
            return STRAY_QUOTE;
        }
    }
    for (; (at = span_find(span_between(at, end), '"')) < end; at++) {
        if (starts_cell(line, at, delimiters)) {
            at = closing_quote(at + 1, end);
            if (at == end) {
                return IN_QUOTES;
            }
        }
    }
    return ROW_ENDS;
}

struct row {
    struct span text; // it starts at the table's `row_start`
    bool has_unclosed_quote;
};

static bool give_row(struct table *table, struct span last_line, bool has_unclosed_quote,
                     struct row *row) {
    const struct framer *framer = table->framer;
    const char *start = framer->text.data + (table->row_start.offset - framer->dropped);
    *row = (struct row){span_between(start, span_end(last_line)), has_unclosed_quote};
    table->is_in_row = false;
    return true;
}

static bool give_first_line(struct table *table, struct row *row) {
    // A quote that opens in the lines just passed would meet the same end. Knowing so keeps a file
    // full of such lines from taking quadratic time.
    table->hopeless_before = table->framer->line_count;
    framer_rewind(table->framer, table->row_start);
    struct span line;
    framer_next_line(table->framer, &line);
    return give_row(table, line, true, row);
}

// False if no whole row is left in the framer's text.
static bool next_row(struct table *table, struct row *row) {
    struct framer *framer = table->framer;
    for (struct span line; framer_next_line(framer, &line);) {
        if (!table->is_in_row) {
            table->row_start = framer_place_of(framer, line);
        }
        enum line_end end =
            scan_line(table->is_in_row ? line : trim(line), table->delimiters, table->is_in_row);
        if (end == STRAY_QUOTE) {
            return give_first_line(table, row);
        }
        if (end == ROW_ENDS || framer->ending == ENDS_IN_NUL ||
            framer->line_count < table->hopeless_before) {
            return give_row(table, line, end == IN_QUOTES, row);
        }
        table->is_in_row = true;
    }
    if (table->knows_layout) {
        framer->kept = table->is_in_row ? &table->row_start : NULL;
    }
    bool never_closes = table->is_in_row && (framer->flow == FLOW_END || framer_is_full(framer));
    return never_closes && give_first_line(table, row);
}

// The search for the header

enum verdict {
    LAYOUT_UNSURE,
    LAYOUT_KNOWN,
    LAYOUT_LACKS_COLUMN,
};

static void fix_delimiter(struct table *table, char delimiter) {
    table->given_delimiter = table->delimiter = table->delimiters[0] = delimiter;
    table->delimiters[1] = 0;
}

// The value lasts until the next call. A huge cell is cut, as its start shows a name or a URL.
static struct span value_of(struct table *table, struct span cell) {
    cell.size = MIN(cell.size, HEADER_MAX_SIZE);
    return trim(cell_value(cell, buffer_reserve(&table->scratch, cell.size)));
}

// What a row looks like when it is split at one delimiter.
struct shape {
    char delimiter;
    size_t cell_count;
    size_t width;         // the cells that are not empty
    uint64_t url_columns; // a bit for each cell that is a URL; the last is for all further ones
    bool has_name;
    size_t name_index; // of the first cell that is the name, or else of the first in another case
};

static uint64_t column_bit(size_t index) {
    return (uint64_t)1 << MIN(index, 63);
}

static struct shape shape_of(struct table *table, struct span row, char delimiter) {
    struct shape shape = {.delimiter = delimiter};
    bool has_exact_name = false;
    struct cells cells = {.rest = row, .delimiter = delimiter};
    struct span cell;
    for (; shape.cell_count < HEADER_MAX_SIZE && next_cell(&cells, &cell); shape.cell_count++) {
        struct span value = value_of(table, cell);
        shape.width += value.size > 0;
        shape.url_columns |= url_scheme_size(value) > 0 ? column_bit(shape.cell_count) : 0;
        bool is_exact = span_equal(value, table->name);
        bool is_first_of_its_kind = is_exact ? !has_exact_name : !shape.has_name;
        if (is_first_of_its_kind && equal_ignoring_case(value, table->name)) {
            shape.has_name = true;
            shape.name_index = shape.cell_count;
            has_exact_name = is_exact;
        }
    }
    return shape;
}

// A delimiter that shows the wanted name beats one that does not. Then a tab wins, since URLs and
// text hold commas and semicolons but no tabs, and then the one that makes more cells.
static struct shape best_shape(struct table *table, struct span row) {
    struct shape best = shape_of(table, row, table->given_delimiter);
    for (const char *delimiter = USUAL_DELIMITERS; *delimiter && !table->given_delimiter;
         delimiter++) {
        struct shape shape = shape_of(table, row, *delimiter);
        bool is_inner_tab = *delimiter == '\t' && span_has(trim(row), '\t');
        bool splits_better = shape.cell_count > (is_inner_tab ? 1 : best.cell_count);
        bool name_decides = table->number == 0 && shape.has_name != best.has_name;
        if (name_decides ? shape.has_name : splits_better) {
            best = shape;
        }
    }
    return best;
}

// The delimiter in Excel's "sep=;", which a spreadsheet may have quoted or padded to the table's
// width; or 0 for any other row.
static char declared_delimiter(struct span row) {
    row = trim_except(row, '\t');
    row = span_after(row, span_starts_with(row, "\"") ? 1 : 0);
    size_t size = strlen("sep=");
    if (row.size <= size || !starts_with_ignoring_case(row, "sep=") || row.data[size] == '"') {
        return 0;
    }
    for (size_t i = size; i < row.size; i++) {
        if (row.data[i] != row.data[size] && row.data[i] != '"' && !is_blank(row.data[i])) {
            return 0;
        }
    }
    return row.data[size];
}

// Takes the row that was read last for the header, until a better one comes.
static void propose_header(struct table *table, struct span row, struct shape shape) {
    row = trim_except(row, shape.delimiter);
    table->delimiter = shape.delimiter;
    table->data_start = framer_next_place(table->framer);
    table->header.size = 0;
    buffer_append(&table->header, row.data, MIN(row.size, HEADER_MAX_SIZE));
    table->header_width = shape.width;
}

static enum verdict have_no_header(struct table *table) {
    table->header.size = 0;
    table->data_start = table->first_row;
    return LAYOUT_KNOWN;
}

// A name that the header lacks is left in `table->name`, for the error.
static enum verdict find_named_columns(struct table *table, struct span header) {
    const char *const *selectors = table->records->options->key.selectors;
    for (size_t i = 0; selectors[i]; i++) {
        if (key_column_number(selectors[i]) == 0) {
            table->name = trim(span_of(selectors[i]));
            struct shape shape = shape_of(table, header, table->delimiter);
            if (!shape.has_name) {
                return LAYOUT_LACKS_COLUMN;
            }
            table->column_indexes[i] = shape.name_index;
        }
    }
    return LAYOUT_KNOWN;
}

static enum verdict seek_name(struct table *table, struct span row, struct shape shape) {
    // A row of data may hold the name by chance, and must not turn the rows above into titles.
    bool is_first = table->row_count == 1;
    bool is_header =
        shape.has_name && (!shape.url_columns || is_first) && row.size <= HEADER_MAX_SIZE;
    if (is_header || is_first || (shape.width > table->header_width && !shape.url_columns)) {
        propose_header(table, row, shape);
    }
    if (is_header) {
        enum verdict verdict = find_named_columns(table, row);
        if (verdict == LAYOUT_KNOWN && table->url_row_width >= shape.cell_count &&
            table->url_columns & column_bit(shape.name_index)) {
            records_report(table->records, table->data_start.lines_before,
                           "the URLs above this header were skipped; move it to the top");
        }
        return verdict;
    }
    table->has_oversized_header |= shape.has_name && row.size > HEADER_MAX_SIZE;
    table->url_row_count += shape.url_columns != 0;
    if (shape.url_columns && shape.cell_count >= table->url_row_width) {
        table->url_row_width = shape.cell_count;
        table->url_columns = shape.url_columns;
    }
    bool has_seen_enough =
        table->url_row_count > MOST_URL_ROWS || table->row_count == MOST_ROWS_FOR_NAME;
    return has_seen_enough ? LAYOUT_LACKS_COLUMN : LAYOUT_UNSURE;
}

// Generous, so that a bare host or a path is never taken for a header.
static bool may_be_url(struct span value) {
    struct span word = span_between(value.data, span_find(value, ' '));
    return span_has(word, '/') ||
           (word.size == value.size && (span_has(word, '.') || span_has(word, ':')));
}

static enum verdict seek_url(struct table *table, struct span row, struct shape shape) {
    // A header shows the delimiter better than a row with commas in its URL does.
    if (shape.cell_count > 1 && table->header_width > 1) {
        struct shape as_header = shape_of(table, row, table->delimiter);
        shape = as_header.cell_count >= table->header_width ? as_header : shape;
    }
    if (table->header.size == 0) {
        table->delimiter = shape.delimiter;
    }
    struct span cell;
    bool has_cell = cell_at(row, shape.delimiter, table->number - 1, &cell);
    struct span value = has_cell ? value_of(table, cell) : span_of("");
    if (may_be_url(value) || shape.url_columns || row.size > HEADER_MAX_SIZE) {
        return table->header.size > 0 ? LAYOUT_KNOWN : have_no_header(table);
    }
    if (value.size > 0 && shape.width > table->header_width) {
        propose_header(table, row, shape);
    } else if (value.size > 0 && shape.width > 1 && shape.width == table->header_width) {
        return have_no_header(table); // a table of something other than URLs
    }
    return table->row_count == MOST_ROWS_FOR_NUMBER ? have_no_header(table) : LAYOUT_UNSURE;
}

static enum verdict weigh_row(struct table *table, struct span row) {
    char declared = declared_delimiter(row);
    if (declared && table->row_count == 0) {
        fix_delimiter(table, (char)(table->given_delimiter ? table->given_delimiter : declared));
        table->first_row = framer_next_place(table->framer);
        return LAYOUT_UNSURE;
    }
    row = trim_except(row, (char)(table->given_delimiter ? table->given_delimiter : '\t'));
    struct shape shape = best_shape(table, row);
    if (shape.width == 0) {
        if (table->row_count == 0 && shape.delimiter) {
            table->delimiter = shape.delimiter;
        }
        return LAYOUT_UNSURE;
    }
    table->row_count++;
    return table->number > 0 ? seek_url(table, row, shape) : seek_name(table, row, shape);
}

static void report_missing_column(struct table *table) {
    if (table->has_oversized_header) {
        records_report(table->records, 0, "the header is longer than 2 MiB");
        return;
    }
    const size_t longest_name = 60;
    struct error error;
    fail(&error, "no column \"%.*s\"; the columns are", (int)table->name.size, table->name.data);
    struct cells cells = {.rest = buffer_span(&table->header), .delimiter = table->delimiter};
    const char *comma = "";
    for (struct span cell; next_cell(&cells, &cell); comma = ",") {
        struct span name = value_of(table, cell);
        error_append(&error, "%s \"%.*s\"", comma, (int)MIN(name.size, longest_name), name.data);
    }
    records_report(table->records, 0, error.message);
}

static void begin_data(struct table *table) {
    struct records *records = table->records;
    struct span name = span_of(records->options->key.selectors[0]);
    if (span_has(name, ',') && equal_ignoring_case(trim(buffer_span(&table->header)), name) &&
        !records->has_given_record) {
        records_advise(records, "--column takes one name, so whole rows are compared; repeat it to "
                                "compare on several columns");
    }
    fix_delimiter(table, table->delimiter);
    framer_rewind(table->framer, table->data_start);
    table->is_in_row = false;
    table->hopeless_before = 0;
    table->knows_layout = true;
}

static enum records_status seek_layout(struct table *table) {
    struct framer *framer = table->framer;
    enum verdict verdict = LAYOUT_UNSURE;
    for (struct row row; verdict == LAYOUT_UNSURE && next_row(table, &row);) {
        verdict = weigh_row(table, row.text);
    }
    if (verdict == LAYOUT_UNSURE && (flow_is_over(framer->flow) || framer_is_full(framer))) {
        bool lacks_name = table->number == 0 && table->row_count > 0;
        verdict = lacks_name ? LAYOUT_LACKS_COLUMN : have_no_header(table);
    }
    if (verdict == LAYOUT_KNOWN) {
        begin_data(table);
        return RECORDS_MORE;
    }
    // In a file that ends early, that is the cause to report, not the header that was lost.
    if (verdict == LAYOUT_UNSURE || framer->flow == FLOW_FAILED) {
        return RECORDS_NEED_TEXT;
    }
    report_missing_column(table);
    return RECORDS_GAVE_UP;
}

// The format

static void *open_table(struct records *records) {
    const struct key_options *options = &records->options->key;
    struct table *table = allocate(1, sizeof *table);
    *table = (struct table){records, &records->framer, .delimiters = USUAL_DELIMITERS};
    for (size_t i = 0; options->selectors[i]; i++) {
        size_t number = key_column_number(options->selectors[i]);
        table->column_indexes[i] = MAX(number, 1) - 1;
        if (i == 0 || (number == 0 && table->number > 0)) {
            table->name = trim(span_of(options->selectors[i]));
            table->number = number;
        }
    }
    if (options->delimiter) {
        fix_delimiter(table, options->delimiter);
    }
    records->framer.kept = &table->first_row;
    return table;
}

static bool find_cell(struct records *records, size_t index, struct span row, struct span *value,
                      struct error *error) {
    const struct table *table = records->state;
    if (!cell_at(row, table->delimiter, table->column_indexes[index], value)) {
        return fail(error, "the row ends before column \"%s\"",
                    records->options->key.selectors[index]);
    }
    *value = cell_value(*value, records_scratch(records));
    return true;
}

static bool take_row(struct records *records) {
    struct table *table = records->state;
    struct row row;
    if (!next_row(table, &row)) {
        return false;
    }
    struct span text = records_trim(records, row.text, table->delimiter);
    uint64_t line = table->row_start.lines_before + 1;
    bool is_header = span_equal(text, buffer_span(&table->header)); // as after `cat a.csv b.csv`
    struct error error;
    if (row.has_unclosed_quote) {
        records_reject(records, row.text, line, "a quote is never closed");
    } else if (is_empty_row(text, table->delimiter)) {
        records->chunk->blank_count++;
    } else if (!is_header && !records_add(records, text, line, &error)) {
        records_reject(records, row.text, line, error.message);
    }
    return true;
}

static enum records_status take_rows(struct records *records) {
    struct table *table = records->state;
    if (!table->knows_layout) {
        return seek_layout(table);
    }
    enum records_status status = records_take_steps(records, take_row);
    if (records->chunk->count > 0 && !records->has_given_record) {
        buffer_append(&records->header, table->header.data, table->header.size);
    }
    return status;
}

static void close_table(void *state) {
    struct table *table = state;
    buffer_free(&table->header);
    buffer_free(&table->scratch);
    free(table);
}

// It holds this file's header, the one that is printed, and the scratch space. Each may have grown.
const struct record_format CSV_FORMAT = {open_table, take_rows, 4 * HEADER_MAX_SIZE, close_table,
                                         find_cell};
