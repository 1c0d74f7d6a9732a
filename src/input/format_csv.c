#include "base/buffer.h"
#include "input/framer.h"
#include "input/records.h"
#include "key/csv.h"
#include "key/key.h"
#include "key/text.h"
#include "key/url.h"

#include <stdlib.h>

// Joins lines into CSV rows, where a quoted cell holds line breaks. A quote that turns out never
// to close costs only its own line: the lines after it are read again as rows.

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

// False if no whole row is left in the framer's text. Any of `delimiters` separates cells.
static bool rows_next(struct rows *rows, struct framer *framer, const char *delimiters,
                      struct row *row) {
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

// From where the framer must keep its text.
static struct place rows_kept(const struct rows *rows, const struct framer *framer) {
    return rows->is_open ? rows->start : framer_next_place(framer);
}

// Learns the layout of a table from its first rows: the delimiter, the header, the wanted column,
// and where the data starts. Whatever stands above the header is a title, and is passed over.
//
// For a column that is named, the header is the first row that has the name. For a column that is
// numbered, there is a header only if rows without a URL in that column come before one with a
// URL; it is the first of the fullest among them. In doubt a row is data, so that none is lost.
// Of several columns, the first that has a name decides, or else the first.

struct layout {
    char delimiter;                        // 0 if there is one column
    size_t column_indexes[KEY_MAX_VALUES]; // one for each selector, from 0
    struct buffer header;                  // empty if there is none
    struct place data_start;
    bool skips_data; // a full row above the header has a URL in the wanted column
};

enum heading_verdict {
    HEADING_UNSURE,
    HEADING_KNOWN,
    HEADING_NO_COLUMN,
};

struct heading {
    const char *const *selectors;
    struct span name;     // of the column that decides
    size_t number;        // 0 if the column is named
    char given_delimiter; // by -d or a "sep=" line
    char delimiters[4];   // those that the file may have, as a string

    struct layout layout; // until the verdict, that of the fullest row so far
    struct place first_row;
    size_t fullest_width;
    size_t row_count;
    bool has_oversized_row;
    size_t url_row_count;
    size_t url_row_width; // the cells of the widest of those
    uint64_t url_columns; // in that row
    struct buffer scratch;
};

#define USUAL_DELIMITERS ",;\t"
#define HEADER_MAX_SIZE (2 * MIB)

// When to stop looking for a header. A numbered column waits less, since its rows may be data.
#define MOST_ROWS_FOR_NAME 100
#define MOST_ROWS_FOR_NUMBER 10
#define MOST_URL_ROWS 3

static void give_delimiter(struct heading *heading, char delimiter) {
    heading->given_delimiter = heading->layout.delimiter = heading->delimiters[0] = delimiter;
    heading->delimiters[1] = 0;
}

static const char *deciding_selector(const char *const *selectors) {
    for (size_t i = 0; selectors[i]; i++) {
        if (key_column_number(selectors[i]) == 0) {
            return selectors[i];
        }
    }
    return selectors[0];
}

static void heading_init(struct heading *heading, const struct key_options *options) {
    const char *selector = deciding_selector(options->selectors);
    *heading = (struct heading){
        .selectors = options->selectors,
        .name = trim(span_of(selector)),
        .number = key_column_number(selector),
        .delimiters = USUAL_DELIMITERS,
    };
    for (size_t i = 0; options->selectors[i]; i++) {
        heading->layout.column_indexes[i] = MAX(key_column_number(options->selectors[i]), 1) - 1;
    }
    if (options->delimiter) {
        give_delimiter(heading, options->delimiter);
    }
}

static void heading_free(struct heading *heading) {
    buffer_free(&heading->layout.header);
    buffer_free(&heading->scratch);
}

// This file's header, the one that is printed, and the scratch space; each may have grown by half.
// The most memory that the headers take, while no row is larger than `row_size`.
static size_t heading_memory(size_t row_size) {
    return 4 * MIN(row_size, HEADER_MAX_SIZE);
}

// Lasts until the next call. The start of a huge cell tells all that is asked here.
static struct span value_of(struct heading *heading, struct span cell) {
    cell.size = MIN(cell.size, HEADER_MAX_SIZE);
    return trim(csv_cell_value(cell, buffer_reserve(&heading->scratch, cell.size)));
}

struct row_shape {
    size_t cell_count;
    size_t width;         // the cells that are not empty
    uint64_t url_columns; // a bit for each cell that is a URL; the last is for all further ones
    bool has_name;
    size_t name_index;
};

static uint64_t column_bit(size_t index) {
    return (uint64_t)1 << MIN(index, 63);
}

static struct row_shape shape_of(struct heading *heading, struct span row, char delimiter) {
    struct row_shape shape = {0};
    bool has_exact_name = false;
    struct csv_cells cells = csv_cells_of(row, delimiter);
    struct span cell;
    for (; shape.cell_count < HEADER_MAX_SIZE && csv_next_cell(&cells, &cell); shape.cell_count++) {
        struct span value = value_of(heading, cell);
        shape.width += value.size > 0;
        shape.url_columns |= url_scheme_size(value) > 0 ? column_bit(shape.cell_count) : 0;
        bool exact = span_equal(value, heading->name);
        if (exact ? !has_exact_name
                  : !shape.has_name && equal_ignoring_case(value, heading->name)) {
            shape.has_name = true;
            shape.name_index = shape.cell_count;
            has_exact_name = exact;
        }
    }
    return shape;
}

// One that shows the wanted name beats one that does not. Then a tab wins, since URLs and text
// hold commas and semicolons but no tabs, and then the one that makes more cells.
static char choose_delimiter(struct heading *heading, struct span row) {
    if (heading->given_delimiter) {
        return heading->given_delimiter;
    }
    char chosen = 0;
    struct row_shape best = shape_of(heading, row, chosen);
    for (const char *delimiter = USUAL_DELIMITERS; *delimiter; delimiter++) {
        struct row_shape shape = shape_of(heading, row, *delimiter);
        bool is_inner_tab = *delimiter == '\t' && span_has(trim(row), '\t');
        bool splits_better = shape.cell_count > (is_inner_tab ? 1 : best.cell_count);
        bool by_name = heading->number == 0 && shape.has_name != best.has_name;
        if (by_name ? shape.has_name : splits_better) {
            chosen = *delimiter;
            best = shape;
        }
    }
    return chosen;
}

// Excel's "sep=;", which a spreadsheet may have quoted or padded to the table's width.
static bool take_separator_line(struct heading *heading, struct span row) {
    row = trim_except(row, '\t');
    row = span_after(row, span_starts_with(row, "\""));
    size_t size = strlen("sep=");
    if (row.size <= size || !starts_with_ignoring_case(row, "sep=")) {
        return false;
    }
    char delimiter = row.data[size];
    for (size_t i = size; i < row.size; i++) {
        if (row.data[i] != delimiter && row.data[i] != '"' && !is_blank(row.data[i])) {
            return false;
        }
    }
    if (delimiter == 0 || delimiter == '"') {
        return false;
    }
    if (!heading->given_delimiter) {
        give_delimiter(heading, delimiter);
    }
    return true;
}

static void propose_header(struct heading *heading, struct span row, char delimiter, size_t width,
                           struct place after) {
    struct layout *layout = &heading->layout;
    row = trim_except(row, delimiter);
    layout->delimiter = delimiter;
    layout->data_start = after;
    layout->header.size = 0;
    buffer_append(&layout->header, row.data, MIN(row.size, HEADER_MAX_SIZE));
    heading->fullest_width = width;
}

static enum heading_verdict have_no_header(struct heading *heading) {
    heading->layout.header.size = 0;
    heading->layout.data_start = heading->first_row;
    return HEADING_KNOWN;
}

// If a name is missing, it becomes the one to explain.
static enum heading_verdict find_named_columns(struct heading *heading, struct span header,
                                               char delimiter) {
    for (size_t i = 0; heading->selectors[i]; i++) {
        if (key_column_number(heading->selectors[i]) == 0) {
            heading->name = trim(span_of(heading->selectors[i]));
            struct row_shape shape = shape_of(heading, header, delimiter);
            if (!shape.has_name) {
                return HEADING_NO_COLUMN;
            }
            heading->layout.column_indexes[i] = shape.name_index;
        }
    }
    return HEADING_KNOWN;
}

static enum heading_verdict seek_name(struct heading *heading, struct span row, char delimiter,
                                      struct row_shape shape, struct place after) {
    // A row of data may hold the name by chance, and must not turn the rows above into titles.
    bool is_header = shape.has_name && (!shape.url_columns || heading->row_count == 1) &&
                     row.size <= HEADER_MAX_SIZE;
    if (is_header || heading->row_count == 1 ||
        (shape.width > heading->fullest_width && !shape.url_columns)) {
        propose_header(heading, row, delimiter, shape.width, after);
    }
    if (is_header) {
        heading->layout.skips_data = heading->url_row_width >= shape.cell_count &&
                                     heading->url_columns & column_bit(shape.name_index);
        return find_named_columns(heading, row, delimiter);
    }
    heading->has_oversized_row |= shape.has_name && row.size > HEADER_MAX_SIZE;
    heading->url_row_count += shape.url_columns != 0;
    if (shape.url_columns && shape.cell_count >= heading->url_row_width) {
        heading->url_row_width = shape.cell_count;
        heading->url_columns = shape.url_columns;
    }
    return heading->url_row_count > MOST_URL_ROWS || heading->row_count == MOST_ROWS_FOR_NAME
               ? HEADING_NO_COLUMN
               : HEADING_UNSURE;
}

// Empty if the row is too short.
static struct span numbered_value(struct heading *heading, struct span row, char delimiter) {
    struct span cell;
    bool present = csv_cell_at(row, delimiter, heading->number - 1, &cell);
    return present ? value_of(heading, cell) : span_of("");
}

// Generous, so that a bare host or a path is never taken for a header.
static bool may_be_url(struct span value) {
    struct span word = span_between(value.data, span_find(value, ' '));
    return span_has(word, '/') ||
           (word.size == value.size && (span_has(word, '.') || span_has(word, ':')));
}

static enum heading_verdict seek_url(struct heading *heading, struct span row, char delimiter,
                                     struct row_shape shape, struct place after) {
    struct layout *layout = &heading->layout;
    // A header shows the delimiter better than a row with commas in its URL does.
    if (shape.cell_count > 1 && heading->fullest_width > 1 &&
        shape_of(heading, row, layout->delimiter).cell_count >= heading->fullest_width) {
        delimiter = layout->delimiter;
        shape = shape_of(heading, row, delimiter);
    }
    struct span value = numbered_value(heading, row, delimiter);
    bool is_filled = value.size > 0;
    if (may_be_url(value) || shape.url_columns || row.size > HEADER_MAX_SIZE) {
        if (layout->header.size > 0) {
            return HEADING_KNOWN;
        }
        layout->delimiter = delimiter;
        return have_no_header(heading);
    }
    if (is_filled && shape.width > heading->fullest_width) {
        propose_header(heading, row, delimiter, shape.width, after);
    } else if (is_filled && shape.width > 1 && shape.width == heading->fullest_width) {
        return have_no_header(heading); // a table of something other than URLs
    } else if (layout->header.size == 0) {
        layout->delimiter = delimiter;
    }
    return heading->row_count == MOST_ROWS_FOR_NUMBER ? have_no_header(heading) : HEADING_UNSURE;
}

// Takes the file's rows in turn until the verdict. `after` is where the next one starts.
static enum heading_verdict heading_add_row(struct heading *heading, struct span row,
                                            struct place after) {
    if (heading->row_count == 0 && take_separator_line(heading, row)) {
        heading->first_row = after;
        return HEADING_UNSURE;
    }
    row = trim_except(row, (char)(heading->given_delimiter ? heading->given_delimiter : '\t'));
    char delimiter = choose_delimiter(heading, row);
    struct row_shape shape = shape_of(heading, row, delimiter);
    if (shape.width == 0) {
        if (heading->row_count == 0 && delimiter) {
            heading->layout.delimiter = delimiter;
        }
        return HEADING_UNSURE;
    }
    heading->row_count++;
    return heading->number > 0 ? seek_url(heading, row, delimiter, shape, after)
                               : seek_name(heading, row, delimiter, shape, after);
}

// Gives the verdict when no more rows can be had.
static enum heading_verdict heading_conclude(struct heading *heading) {
    return heading->number == 0 && heading->row_count > 0 ? HEADING_NO_COLUMN
                                                          : have_no_header(heading);
}

// After HEADING_NO_COLUMN, names the columns that there are.
static void heading_explain(struct heading *heading, struct error *error) {
    if (heading->has_oversized_row) {
        fail(error, "the header is longer than %zu MiB", HEADER_MAX_SIZE / MIB);
        return;
    }
    const size_t longest_name = 60;
    fail(error, "no column \"%.*s\"; the columns are", (int)heading->name.size, heading->name.data);
    struct layout *layout = &heading->layout;
    struct csv_cells cells = csv_cells_of(buffer_span(&layout->header), layout->delimiter);
    const char *comma = "";
    for (struct span cell; csv_next_cell(&cells, &cell); comma = ",") {
        struct span name = value_of(heading, cell);
        error_append(error, "%s \"%.*s\"", comma, (int)MIN(name.size, longest_name), name.data);
    }
}

// Each row of CSV or TSV below the header is a record.

struct table {
    bool knows_layout;
    struct heading heading;
    struct rows rows;
};

static void *open_table(struct records *records) {
    struct table *table = allocate(1, sizeof *table);
    heading_init(&table->heading, &records->options->key);
    return table;
}

static void close_table(void *state) {
    heading_free(&((struct table *)state)->heading);
    free(state);
}

static struct place kept_text(const struct records *records, const void *state) {
    const struct table *table = state;
    return table->knows_layout ? rows_kept(&table->rows, &records->framer)
                               : table->heading.first_row;
}

static enum heading_verdict read_heading(struct table *table, struct framer *framer) {
    struct heading *heading = &table->heading;
    for (struct row row; rows_next(&table->rows, framer, heading->delimiters, &row);) {
        enum heading_verdict verdict =
            heading_add_row(heading, row.text, framer_next_place(framer));
        if (verdict != HEADING_UNSURE) {
            return verdict;
        }
    }
    bool is_stuck = flow_is_over(framer->flow) || framer_is_full(framer, heading->first_row);
    return is_stuck ? heading_conclude(heading) : HEADING_UNSURE;
}

static enum records_status seek_heading(struct records *records, struct table *table) {
    struct framer *framer = &records->framer;
    input_memory_raise(records->memory, MEMORY_FOR_FORMAT, heading_memory(framer->text.capacity));
    enum heading_verdict verdict = read_heading(table, framer);
    // In a file that ends early, that is the cause to report, not the header that was lost.
    if (verdict == HEADING_UNSURE ||
        (verdict == HEADING_NO_COLUMN && framer->flow == FLOW_FAILED)) {
        return RECORDS_NEED_TEXT;
    }
    if (verdict == HEADING_NO_COLUMN) {
        struct error error;
        heading_explain(&table->heading, &error);
        records_report(records, 0, error.message);
        return RECORDS_GAVE_UP;
    }
    const struct layout *layout = &table->heading.layout;
    if (layout->skips_data) {
        records_report(records, layout->data_start.lines_before,
                       "the URLs above this header were skipped; move it to the top");
    }
    hints_see_header(records, buffer_span(&layout->header));
    key_maker_set_columns(records->key_maker, layout->column_indexes, layout->delimiter);
    framer_rewind(framer, layout->data_start);
    table->rows = (struct rows){0};
    table->knows_layout = true;
    return RECORDS_MORE;
}

static void add_row(struct records *records, const struct layout *layout, const struct row *row) {
    struct span text = records_trim(records, row->text, layout->delimiter);
    struct error error;
    if (row->has_unclosed_quote) {
        records_reject(records, row->text, row->line, "a quote is never closed");
    } else if (csv_row_is_empty(text, layout->delimiter)) {
        records->chunk->blank_count++;
    } else if (span_equal(text, buffer_span(&layout->header))) {
        return; // the header again, as after `cat a.csv b.csv`
    } else if (!records_add(records, text, row->line, &error)) {
        records_reject(records, row->text, row->line, error.message);
    }
}

static enum records_status take_rows(struct records *records, void *state) {
    struct table *table = state;
    if (!table->knows_layout) {
        return seek_heading(records, table);
    }
    const struct layout *layout = &table->heading.layout;
    const char delimiters[] = {layout->delimiter, 0};
    size_t count = 0;
    struct row row;
    while (count < RECORDS_PER_CHUNK && records_have_room(records) &&
           rows_next(&table->rows, &records->framer, delimiters, &row)) {
        add_row(records, layout, &row);
        count++;
    }
    if (records->chunk->count > 0 && !records->has_given_record) {
        buffer_append(&records->header, layout->header.data, layout->header.size);
    }
    return count > 0 ? RECORDS_MORE : records_await_line(records, kept_text(records, table));
}

const struct record_format CSV_FORMAT = {open_table, take_rows, kept_text, close_table};
