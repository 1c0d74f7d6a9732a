// Each row of CSV or TSV below the header is a record.
//
// The first rows are read twice: once to learn the delimiter, the header, the wanted columns and
// where the data starts, and then as data. Whatever stands above the header is a title, and is
// passed over. For a column that is named, the header is the first row that has the name. For one
// that is numbered, there is a header only if rows without a URL in that column come before one
// with a URL; it is the first of the fullest among them. In doubt a row is data, so that none is
// lost. Of several columns, the first that has a name decides, or else the first.
//
// A row is trusted only as far as it fits that layout. Where a stray separator or quote may have
// cut the URL or put something else in its place, the row is an error.
#include "base/simd.h"
#include "input/formats.h"
#include "input/hints.h"
#include "key/url.h"

#define USUAL_DELIMITERS ",;\t"
#define HEADER_MAX_SIZE (2 * MIB)

// When to stop looking for a header. A numbered column waits less, since its rows may be data.
#define MOST_ROWS_FOR_NAME 100
#define MOST_ROWS_FOR_NUMBER 10
#define MOST_URL_ROWS 3

#define SAMPLED_ROWS 10 // for the usual number of cells

struct table {
    struct records *records;
    struct framer *framer;
    struct span name;         // of the column that decides
    size_t number;            // of that column; 0 if it is named
    char given_delimiter;     // by -d or a "sep=" line
    struct span delimiters;   // those that the file may still have
    uint64_t hopeless_before; // a quote left open by a line before this one never closes
    struct buffer scratch;

    // Until the layout is known, these are of the row that is most like a header so far.
    char delimiter;                 // 0 if there is one column
    struct buffer header;           // empty if there is none
    size_t indexes[KEY_MAX_VALUES]; // one for each selector, from 0

    bool has_layout;
    size_t last_index;  // the highest of those
    size_t width;       // the cells that a row should have
    bool is_spaced;     // a blank follows the header's separators
    bool has_comments;  // as in a log that names its columns after "#Fields:"
    struct error clash; // why no row under this header can be taken; or empty
    int64_t url_lead;   // how many more of the values so far had a scheme than had none
    bool is_url_column; // by its name
    enum {
        UNKNOWN,
        TEXT,
        URLS
    } before_url; // what the column to the left holds

    struct span cells[KEY_MAX_VALUES]; // the wanted ones of the present row
    struct span cell_before;           // the first of those
};

// Cells are read as spreadsheets read them: a quote is special only at the start of a cell (spaces
// may precede it), "" in a quoted cell is one quote, and text after the closing quote belongs to
// the cell.

struct cells {
    struct span rest;
    char delimiter; // 0 makes the whole row one cell
    bool done;
    bool is_open; // the last cell lacks its closing quote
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
static inline bool next_cell(struct cells *cells, struct span *cell) {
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
    cells->is_open = quote && unquoted == end;
    cells->rest = span_between(cells->done ? end : stop + 1, end);
    return true;
}

// Counts from 0. Empty if the row is too short.
static struct span cell_at(struct span row, char delimiter, size_t index) {
    struct cells cells = {.rest = row, .delimiter = delimiter};
    for (struct span cell; next_cell(&cells, &cell);) {
        if (index-- == 0) {
            return cell;
        }
    }
    return span_of("");
}

// Whether quotes enclose it, with nothing after them.
static bool is_quoted(struct span cell) {
    cell = trim(cell);
    return span_starts_with(cell, "\"") &&
           closing_quote(cell.data + 1, span_end(cell)) == span_end(cell) - 1;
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

// The value lasts until the next call. A huge cell is cut, as its start shows a name or a URL.
static struct span value_of(struct table *table, struct span cell) {
    cell.size = MIN(cell.size, HEADER_MAX_SIZE);
    return trim(cell_value(cell, buffer_reserve(&table->scratch, cell.size)));
}

enum likeness {
    NO_URL,
    MAY_BE_URL, // generous, so that a bare host or a path passes
    HAS_SCHEME,
};

static enum likeness likeness_of(struct table *table, struct span cell) {
    if (span_starts_with(span_after(cell, span_starts_with(cell, "\"")), "https://")) {
        return HAS_SCHEME; // nearly all are, so this is worth its speed
    }
    struct span value = value_of(table, cell);
    if (url_scheme_size(value) > 0) {
        return HAS_SCHEME;
    }
    struct span word = span_between(value.data, span_find(value, ' '));
    const char *dot = span_find(word, '.');
    bool is_decimal =
        dot < span_end(word) && parse_digits(span_between(dot + 1, span_end(word)), &(size_t){0});
    bool is_like_host =
        word.size == value.size && !is_decimal && (dot < span_end(word) || span_has(word, ':'));
    return is_like_host || span_has(word, '/') ? MAY_BE_URL : NO_URL;
}

static bool holds_url(struct span text) {
    return memmem(text.data, text.size, "://", strlen("://"));
}

static bool names_urls(struct span name) {
    return equal_ignoring_case(name, span_of("url"));
}

// Lines are joined into rows where a quoted cell holds line breaks. A quote that turns out never to
// close costs only its own line: the lines after it are read again as rows.

static bool starts_cell(struct span line, const char *quote, struct span delimiters) {
    for (const char *at = quote; at > line.data && !span_has(delimiters, at[-1]); at--) {
        if (at[-1] != ' ') {
            return false;
        }
    }
    return true;
}

static bool ends_cell(struct span line, const char *quote, struct span delimiters) {
    for (const char *at = quote + 1; at < span_end(line) && !span_has(delimiters, *at); at++) {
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
static enum line_end scan_line(struct span line, struct span delimiters, bool starts_in_quotes) {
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
    struct span text;
    uint64_t line;
    const char *fault; // or NULL
};

enum row_kind {
    NO_ROW,
    SHORT_ROW, // some programs leave out the empty cells at the end
    FULL_ROW,
};

// What the line that leaves a quote open shows.
struct opening {
    bool may_be_bare; // the table's URLs may lack a scheme
    bool opens_url;   // the quote is in the URL's column
};

// What kind of row with a URL the line would be, if its quotes meant nothing.
static enum row_kind kind_of_line(struct table *table, struct span line, struct opening first) {
    size_t count = 0;
    size_t url_index = SIZE_MAX; // the first at the URL's column or after it
    bool is_prose = false;       // a separator beside it has a blank after it
    for (struct span rest = line, cell; next_item(&rest, table->delimiter, &cell); count++) {
        // Many a text ends in a link, and then its closing quote follows that.
        bool ends_text = !first.opens_url && span_has(cell, '"') && !opening_quote(cell, 0);
        if (count >= table->indexes[0] && url_index == SIZE_MAX && !ends_text) {
            is_prose =
                !table->is_spaced && (span_starts_with(cell, " ") || span_starts_with(rest, " "));
            enum likeness least = first.may_be_bare && !is_prose ? MAY_BE_URL : HAS_SCHEME;
            url_index = likeness_of(table, cell) >= least ? count : url_index;
        }
    }
    bool is_full = table->width > 0 && count >= table->width;
    if (url_index > table->indexes[0] + (is_full ? count - table->width : 0)) {
        return NO_ROW;
    }
    return is_full ? FULL_ROW : count > 1 && !is_prose ? SHORT_ROW : NO_ROW;
}

// A quote that never closes costs only its own line: those after it are read again as rows. So they
// are if each is a row by itself, since then one stray quote has met another. False at the end.
static bool read_row(struct table *table, struct row *row) {
    struct framer *framer = table->framer;
    struct span line;
    if (!records_read_line(table->records, &line)) {
        return false;
    }
    struct place start = framer_place_of(framer, line);
    enum line_end end = scan_line(trim(line), table->delimiters, false);
    *row =
        (struct row){line, framer->line_count, end == ROW_ENDS ? NULL : "a quote is never closed"};
    if (end == ROW_ENDS || framer->ending == ENDS_IN_NUL || row->line < table->hopeless_before) {
        return true;
    }
    uint64_t kept = framer->text->kept;
    framer->text->kept = MIN(kept, start.offset);
    struct opening first = {table->url_lead <= 0 && !holds_url(line),
                            span_end(cell_at(line, table->delimiter, table->indexes[0])) ==
                                span_end(line)};
    bool may_list_links = memmem(line.data, line.size, "\"http", strlen("\"http"));
    enum row_kind kind = kind_of_line(table, line, first);
    size_t counts[FULL_ROW + 1] = {0}; // of the lines of each kind
    counts[kind]++;
    while (end == IN_QUOTES && records_read_line(table->records, &line)) {
        end = scan_line(line, table->delimiters, true);
        kind = kind_of_line(table, line, first);
        counts[kind] += trim(line).size > 0;
    }
    framer->text->kept = kept;
    if (end == ROW_ENDS) {
        row->text = span_between(framer->text->data + (start.offset - framer->text->dropped),
                                 span_end(line));
        size_t row_count = counts[FULL_ROW] + (may_list_links ? 0 : counts[SHORT_ROW]);
        // The row with the second quote may lack a URL, and is then known by its separator alone.
        bool ends_row =
            kind != NO_ROW || (counts[FULL_ROW] > 1 && span_has(line, table->delimiter));
        bool hides_rows = table->has_layout && ends_row && row_count > 1;
        if (!hides_rows || counts[NO_ROW] > 0) {
            row->fault = hides_rows ? "a quoted cell runs over lines that look like rows" : NULL;
            return true;
        }
    }
    // A quote that opens in the lines just passed would meet the same end. Knowing so keeps a file
    // full of such lines from taking quadratic time.
    table->hopeless_before = framer->line_count;
    framer_rewind(framer, start);
    return framer_next_line(framer, &row->text);
}

// The search for the header

// What a row looks like when it is split at one delimiter.
struct shape {
    char delimiter;
    size_t cell_count;
    size_t reach;         // up to the last cell that is not empty
    uint64_t url_columns; // a bit for each cell that is a URL; the last is for all further ones
    bool has_name;
    size_t name_index; // of the first cell that is the name, or else of the first in another case
};

static uint64_t column_bit(size_t index) {
    return (uint64_t)1 << MIN(index, 63);
}

static struct shape shape_of(struct table *table, struct span row, char delimiter,
                             struct span name) {
    struct shape shape = {.delimiter = delimiter};
    bool has_exact_name = false;
    struct cells cells = {.rest = row, .delimiter = delimiter};
    struct span cell;
    for (; shape.cell_count < HEADER_MAX_SIZE && next_cell(&cells, &cell); shape.cell_count++) {
        struct span value = value_of(table, cell);
        shape.reach = value.size > 0 ? shape.cell_count + 1 : shape.reach;
        shape.url_columns |= url_scheme_size(value) > 0 ? column_bit(shape.cell_count) : 0;
        bool is_exact = span_equal(value, name);
        bool is_first_of_its_kind = is_exact ? !has_exact_name : !shape.has_name;
        if (is_first_of_its_kind && equal_ignoring_case(value, name)) {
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
    row = trim_except(row, (char)(table->given_delimiter ? table->given_delimiter : '\t'));
    struct shape best = shape_of(table, row, table->given_delimiter, table->name);
    for (const char *delimiter = USUAL_DELIMITERS; *delimiter && !table->given_delimiter;
         delimiter++) {
        struct shape shape = shape_of(table, row, *delimiter, table->name);
        bool is_inner_tab = *delimiter == '\t' && span_has(trim(row), '\t');
        bool splits_better = shape.cell_count > (is_inner_tab ? 1 : best.cell_count);
        bool name_decides = table->number == 0 && shape.has_name != best.has_name;
        if (name_decides ? shape.has_name : splits_better) {
            best = shape;
        }
    }
    return best;
}

// What shows, in a row of data, that a character separates its cells.
enum evidence {
    NO_EVIDENCE,  // it is missing, or starts a parameter, as in ";id=1"
    AS_IN_PROSE,  // a blank follows it
    MAY_SEPARATE, // or be part of a URL
    SEPARATES,    // it stands beside a quoted cell, or before the first URL
};

static enum evidence evidence_for(struct span row, char delimiter) {
    enum evidence best = NO_EVIDENCE;
    struct cells cells = {.rest = row, .delimiter = delimiter};
    struct span before;
    next_cell(&cells, &before);
    bool is_past_url = holds_url(before);
    for (struct span cell; next_cell(&cells, &cell); before = cell) {
        struct span name = span_between(cell.data, span_find(cell, '='));
        bool is_parameter = delimiter == ';' && name.size < cell.size && !span_has(name, '/');
        enum evidence evidence = cell.size > 0 && cell.data[0] == ' ' ? AS_IN_PROSE
                                 : is_parameter                       ? NO_EVIDENCE
                                                                      : MAY_SEPARATE;
        if (is_quoted(before) || is_quoted(cell) || (!is_past_url && url_scheme_size(trim(cell)))) {
            evidence = SEPARATES;
        }
        best = MAX(best, evidence);
        is_past_url |= holds_url(cell);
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

static void set_header(struct table *table, struct span row, char delimiter) {
    row = trim_except(row, delimiter);
    table->delimiter = delimiter;
    table->header.size = 0;
    buffer_append(&table->header, row.data, MIN(row.size, HEADER_MAX_SIZE));
}

// Passes the rows that are empty, and gives the next one's shape. False at the end.
static bool read_full_row(struct table *table, struct row *row, struct shape *shape) {
    while (read_row(table, row)) {
        *shape = best_shape(table, row->text);
        if (shape->reach > 0) {
            return true;
        }
        if (shape->delimiter && table->header.size == 0) {
            table->delimiter = shape->delimiter;
        }
    }
    return false;
}

// Stops after the header. If there is none, it proposes the row that is most like one.
static bool seek_name(struct table *table) {
    size_t header_reach = 0;
    size_t url_row_count = 0;
    struct shape widest = {0}; // of those rows
    struct row row;
    struct shape shape;
    for (size_t count = 0; count < MOST_ROWS_FOR_NAME && url_row_count <= MOST_URL_ROWS &&
                           read_full_row(table, &row, &shape);
         count++) {
        // A row of data may hold the name by chance, and must not turn the rows above into titles.
        bool is_header = shape.has_name && (!shape.url_columns || count == 0);
        if (is_header || count == 0 || (shape.reach > header_reach && !shape.url_columns)) {
            set_header(table, row.text, shape.delimiter);
            header_reach = shape.reach;
        }
        if (is_header && row.text.size > HEADER_MAX_SIZE) {
            records_report(table->records, 0, "the header is longer than 2 MiB");
            return false;
        }
        bool is_in_column = widest.url_columns & column_bit(shape.name_index);
        if (is_header && (widest.reach >= shape.reach ||
                          (is_in_column && widest.cell_count >= shape.cell_count))) {
            records_report(table->records, row.line,
                           "the URLs above this header were skipped; move it to the top");
        }
        if (is_header) {
            break;
        }
        url_row_count += shape.url_columns != 0;
        widest = shape.url_columns && shape.cell_count >= widest.cell_count ? shape : widest;
    }
    return true;
}

// Without a header, the width is the commonest of the first rows, or the least of several such. A
// live pipe cannot wait for more of them than it has at hand.
static size_t usual_width(struct table *table, char delimiter) {
    struct place start = framer_next_place(table->framer);
    struct span lines[SAMPLED_ROWS];
    size_t line_count = framer_split(table->framer, lines, SAMPLED_ROWS);
    framer_rewind(table->framer, start);
    size_t widths[SAMPLED_ROWS];
    size_t best = 0;
    for (size_t i = 0, best_votes = 0; i < line_count; i++) {
        struct span line = trim_except(lines[i], delimiter);
        if (scan_line(line, table->delimiters, false) != ROW_ENDS) {
            break; // the next lines are no rows
        }
        struct shape shape = shape_of(table, line, delimiter, table->name);
        widths[i] = shape.reach > 0 ? shape.cell_count : 0;
        size_t votes = 0;
        for (size_t j = 0; j <= i; j++) {
            votes += widths[i] > 0 && widths[j] == widths[i];
        }
        if (votes > best_votes || (votes == best_votes && widths[i] < best)) {
            best = widths[i];
            best_votes = votes;
        }
    }
    return best;
}

// Without a header, the first row must show the delimiter.
static bool choose_delimiter(struct table *table, struct row row, struct shape *shape) {
    enum evidence comma = evidence_for(trim(row.text), ',');
    enum evidence semicolon = evidence_for(trim(row.text), ';');
    // A tab that the next rows lack is only a part of some text.
    bool is_tabbed = shape->delimiter == '\t' &&
                     (usual_width(table, '\t') != 1 || MAX(comma, semicolon) < MAY_SEPARATE);
    if (table->given_delimiter || is_tabbed || !span_has(row.text, '/')) {
        return true;
    }
    if (comma == semicolon && comma >= MAY_SEPARATE) {
        records_report(table->records, row.line,
                       "either , or ; may separate the columns; say which with -d");
        return false;
    }
    const char *delimiter = semicolon > comma ? ";" : comma > NO_EVIDENCE ? "," : "";
    *shape = shape_of(table, trim(row.text), *delimiter, table->name);
    return true;
}

// Sets the header, and where the data starts, if one stands above the first URL.
static bool seek_url(struct table *table, struct place *data_start) {
    struct place header_end = *data_start;
    size_t header_reach = 0;
    struct row row;
    struct shape shape;
    for (size_t count = 0; count < MOST_ROWS_FOR_NUMBER && read_full_row(table, &row, &shape);
         count++) {
        // A header shows the delimiter better than a row with commas in its URL does.
        if (shape.cell_count > 1 && header_reach > 1) {
            struct shape as_header = shape_of(table, trim(row.text), table->delimiter, table->name);
            shape = as_header.cell_count >= header_reach ? as_header : shape;
        }
        if (header_reach == 0 && !choose_delimiter(table, row, &shape)) {
            return false;
        }
        table->delimiter = header_reach == 0 ? shape.delimiter : table->delimiter;
        struct span text = trim_except(row.text, shape.delimiter);
        struct span cell = cell_at(text, shape.delimiter, table->number - 1);
        if (likeness_of(table, cell) != NO_URL || shape.url_columns ||
            text.size > HEADER_MAX_SIZE) {
            *data_start = header_end;
            return true;
        }
        bool is_numbered =
            shape.reach > 1 &&
            parse_digits(value_of(table, cell_at(text, shape.delimiter, 0)), &(size_t){0});
        bool has_value = value_of(table, cell).size > 0;
        if (has_value && shape.reach > header_reach && !is_numbered) {
            set_header(table, text, shape.delimiter);
            header_reach = shape.reach;
            header_end = framer_next_place(table->framer);
            if (names_urls(value_of(table, cell))) {
                *data_start = header_end;
                return true;
            }
        } else if (is_numbered ? header_reach < shape.reach
                               : has_value && shape.reach > 1 && shape.reach == header_reach) {
            table->delimiter = shape.delimiter;
            break; // a table of something other than URLs
        }
    }
    table->header.size = 0;
    return true;
}

// The layout

// Whether the header has the columns of the one that is printed, as far as both go.
static bool fits_printed_header(struct table *table) {
    const struct records *records = table->records;
    struct cells own = {.rest = buffer_span(&table->header), .delimiter = table->delimiter};
    struct cells printed = {.rest = buffer_span(&records->header),
                            .delimiter = records->header_delimiter};
    if (own.rest.size == 0 || printed.rest.size == 0) {
        return true;
    }
    bool fits = own.delimiter == printed.delimiter;
    for (struct span a, b; fits && next_cell(&own, &a) && next_cell(&printed, &b);) {
        a = trim(a);
        b = trim(b);
        a = is_quoted(a) ? (struct span){a.data + 1, a.size - 2} : a;
        b = is_quoted(b) ? (struct span){b.data + 1, b.size - 2} : b;
        fits = equal_ignoring_case(trim(a), trim(b));
    }
    return fits;
}

static bool fail_for_column(struct table *table, struct span names, struct span name) {
    const size_t longest_name = 60;
    if (records_fear_nul(table->records) && span_has(names, 0)) {
        return fail(&table->clash, "the header " HOLDS_NUL);
    }
    fail(&table->clash, "no column \"%.*s\"; the columns are", (int)name.size, name.data);
    struct cells cells = {.rest = names, .delimiter = table->delimiter};
    const char *comma = "";
    for (struct span cell; next_cell(&cells, &cell); comma = ",") {
        cell = value_of(table, cell);
        error_append(&table->clash, "%s \"%.*s\"", comma, (int)MIN(cell.size, longest_name),
                     cell.data);
    }
    return false;
}

// Takes up the header, which may be empty. False if it lacks a column.
static bool adopt_header(struct table *table) {
    struct records *records = table->records;
    struct span names = table->header.size > 0 ? buffer_span(&table->header) : span_of("");
    struct span label = cell_at(names, table->delimiter, 0);
    table->has_comments = is_blank(table->delimiter) && label.size < names.size &&
                          starts_with_ignoring_case(label, "#fields");
    names = span_after(names, table->has_comments ? label.size + 1 : 0);
    table->delimiters = (struct span){&table->delimiter, table->delimiter != 0};
    table->is_spaced = span_starts_with(cell_at(names, table->delimiter, 1), " ");
    table->width = names.size > 0 ? shape_of(table, names, table->delimiter, label).cell_count : 0;
    table->last_index = 0;
    table->clash.message[0] = 0;
    for (size_t i = 0; i < records->value_count; i++) {
        struct span name = trim(span_of(records->options->key.selectors[i]));
        size_t number = key_column_number(records->options->key.selectors[i]);
        struct shape shape = shape_of(table, names, table->delimiter, name);
        if (number == 0 && !shape.has_name && names.size > 0) {
            return fail_for_column(table, names, name);
        }
        table->indexes[i] = number > 0 ? number - 1 : shape.name_index;
        table->last_index = MAX(table->last_index, table->indexes[i]);
    }
    struct span name = value_of(table, cell_at(names, table->delimiter, table->indexes[0]));
    table->is_url_column = names_urls(span_after(name, name.size - MIN(name.size, strlen("url"))));
    name = value_of(table, cell_at(names, table->delimiter, table->indexes[0] - 1));
    table->before_url = equal_ignoring_case(name, span_of("title")) ? TEXT : UNKNOWN;
    table->has_layout = true;
    if (!records->has_given_record) {
        records->header.size = 0;
        buffer_append(&records->header, table->header.data, table->header.size);
        records->header_delimiter = table->delimiter;
    } else if (records->options->prints_table && !fits_printed_header(table)) {
        fail(&table->clash, "its columns are not those of the header that is printed; use -o, or "
                            "a run for each layout");
    }
    return true;
}

// False if the text is of no use.
static bool find_layout(struct table *table) {
    struct records *records = table->records;
    struct framer *framer = table->framer;
    struct place data_start = framer_next_place(framer);
    framer->text->kept = data_start.offset;
    struct span line = span_of("");
    while (records_read_line(records, &line) && trim(line).size == 0) {
    }
    char declared = declared_delimiter(line);
    data_start = declared ? framer_next_place(framer) : data_start;
    framer_rewind(framer, data_start);
    char given = records->options->key.delimiter;
    table->given_delimiter = table->delimiter = given ? given : declared;
    table->delimiters =
        table->delimiter ? (struct span){&table->given_delimiter, 1} : span_of(USUAL_DELIMITERS);

    bool is_usable = table->number > 0 ? seek_url(table, &data_start) : seek_name(table);
    if (table->number > 0 || table->header.size == 0) {
        framer_rewind(framer, data_start);
    }
    framer->text->kept = NOTHING_KEPT;
    table->hopeless_before = 0;
    if (is_usable && !adopt_header(table)) {
        // In a file that ends early, that is the cause to report, not the header that was lost.
        if (framer->text->flow != FLOW_FAILED) {
            records_report(records, 0, table->clash.message);
        }
        return false;
    }
    table->width = table->width > 0 ? table->width : usual_width(table, table->delimiter);
    if (span_has(table->name, ',') &&
        equal_ignoring_case(trim(buffer_span(&table->header)), table->name)) {
        records_hint(records, HINT_COLUMNS);
    }
    return is_usable;
}

// Whether a row fits

// Cells too many do no harm if all after the wanted one are empty, if the wanted cell cannot have
// been cut and is plainly in its place, or if they come from prose after it.
static bool is_surplus_harmless(struct table *table, struct span row, size_t count) {
    size_t last = table->last_index;
    size_t spaced_count = 0; // of the cells after the wanted one
    bool is_spaced_before = false;
    struct cells cells = {.rest = row, .delimiter = table->delimiter};
    struct span cell;
    for (size_t i = 0; next_cell(&cells, &cell); i++) {
        is_spaced_before |= i <= last && span_starts_with(cell, " ");
        spaced_count += i > last && span_starts_with(cell, " ");
    }
    struct span wanted = cell_at(row, table->delimiter, last);
    struct span next = cell_at(row, table->delimiter, last + 1);
    enum likeness likeness = likeness_of(table, wanted);
    if (is_spaced_before && likeness != HAS_SCHEME) {
        return false;
    }
    if (shape_of(table, row, table->delimiter, table->name).reach <= last + 1) {
        return true;
    }
    if (is_blank(table->delimiter) || is_quoted(wanted)) {
        if (likeness > (last == 0 ? NO_URL : likeness_of(table, next))) {
            return true;
        }
    }
    return !is_blank(table->delimiter) && spaced_count >= count - table->width &&
           (!table->is_spaced || span_starts_with(next, " "));
}

static bool expects_urls(const struct table *table) {
    return table->url_lead > 0 || (table->url_lead == 0 && names_urls(table->name));
}

// Whether something else has taken the place of the URL, which has no scheme.
static bool is_displaced(struct table *table, struct row row, size_t count) {
    struct span cell = table->cells[0];
    if (table->url_lead > 0 && row.line <= table->hopeless_before) {
        return true; // it may be a piece of a cell whose quotes are broken
    }
    if (table->url_lead > 0 && table->is_url_column && likeness_of(table, cell) == NO_URL) {
        return true; // such as "null" or "Total"; under another name it may be an id
    }
    for (const char *c = USUAL_DELIMITERS " "; *c && !table->delimiter; c++) {
        if (parse_digits(cell_at(cell, *c, 0), &(size_t){0}) && holds_url(cell)) {
            return true; // R numbers the rows, in a column that the header lacks
        }
    }
    bool is_short = count < table->width;
    bool is_shifted = (is_short || span_has(value_of(table, cell), '"')) && holds_url(row.text);
    if (table->url_lead < 0 || (likeness_of(table, cell) == MAY_BE_URL && !is_shifted)) {
        return false;
    }
    bool is_prose = span_starts_with(cell, " ") && !table->is_spaced;
    return (is_short && (table->url_lead > 0 || table->indexes[0] > 0)) ||
           ((expects_urls(table) || is_prose) && holds_url(row.text));
}

static bool check_fit(struct table *table, struct row row, size_t count, struct error *error) {
    const char *const *selectors = table->records->options->key.selectors;
    if (row.fault || table->clash.message[0]) {
        return fail(error, "%s", row.fault ? row.fault : table->clash.message);
    }
    for (size_t i = 0; selectors[i]; i++) {
        if (table->indexes[i] >= count) {
            return fail(error, "the row ends before column \"%s\"", selectors[i]);
        }
    }
    if (count > table->width && !is_surplus_harmless(table, row.text, count)) {
        return fail(error,
                    "the row has %zu cells, not %zu, so column \"%s\" may be cut or out of place",
                    count, table->width, selectors[0]);
    }
    if (opening_quote(table->cells[0], 0) && !is_quoted(table->cells[0])) {
        return fail(error, "column \"%s\" goes on after its closing quote", selectors[0]);
    }
    if (table->before_url != URLS && table->cell_before.size > 0) {
        struct span before = table->cell_before;
        bool is_url = url_scheme_size(span_after(before, before.data[0] == '"')) > 0;
        if (count >= table->width) {
            table->before_url = is_url ? URLS : TEXT;
        } else if (is_url && table->before_url == TEXT) {
            return fail(error, "the row lacks a cell, and has a URL before column \"%s\"",
                        selectors[0]);
        }
    }
    if (likeness_of(table, table->cells[0]) == HAS_SCHEME) {
        table->url_lead++;
    } else if (value_of(table, table->cells[0]).size > 0) {
        if (is_displaced(table, row, count)) {
            return fail(error, "column \"%s\" holds no URL, and the row does not fit the others",
                        selectors[0]);
        }
        table->url_lead--;
    }
    return true;
}

// Taking rows

// How many cells are left; or 0 if they have quotes. A search may read past the end of a row.
static size_t count_plain_cells(const struct cells *cells) {
    size_t count = 1;
    for (size_t i = 0; i < cells->rest.size; i += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(cells->rest.data + i);
        uint32_t inside = (1U << MIN(cells->rest.size - i, SIMD_WIDTH)) - 1;
        if (simd_mask(bytes == '"') & inside) {
            return 0;
        }
        count += (size_t)__builtin_popcount(simd_mask(bytes == (unsigned char)cells->delimiter) &
                                            inside);
    }
    return count;
}

// Notes the wanted cells, and returns how many there are; or 0 if the last lacks its closing quote.
static size_t split_row(struct table *table, struct span row) {
    struct cells cells = {.rest = row, .delimiter = table->delimiter};
    size_t count = 0;
    table->cells[0] = table->cell_before = span_of("");
    for (struct span cell; next_cell(&cells, &cell); count++) {
        table->cell_before = count + 1 == table->indexes[0] ? cell : table->cell_before;
        for (size_t i = 0; count <= table->last_index && i < table->records->value_count; i++) {
            table->cells[i] = table->indexes[i] == count ? cell : table->cells[i];
        }
        size_t rest_count =
            count == table->last_index && !cells.done ? count_plain_cells(&cells) : 0;
        if (rest_count > 0) {
            return count + 1 + rest_count;
        }
    }
    return cells.is_open ? 0 : count;
}

// Takes a row without a URL that is no record: an empty one, a comment, or a further header, as
// after `cat a.csv b.csv`.
static bool take_other_row(struct table *table, struct span row, size_t count) {
    bool has_value = value_of(table, table->cells[0]).size > 0;
    bool may_be_header =
        table->number == 0 &&
        (table->has_comments || ((has_value || count != table->width) && expects_urls(table)));
    struct shape shape = may_be_header ? best_shape(table, row) : (struct shape){0};
    if (shape.has_name && !shape.url_columns && row.size <= HEADER_MAX_SIZE) {
        set_header(table, row, shape.delimiter);
        adopt_header(table);
        return true;
    }
    bool is_blank_row =
        (table->has_comments && span_starts_with(row, "#")) ||
        (!has_value && shape_of(table, row, table->delimiter, table->name).reach == 0);
    table->records->chunk->blank_count += is_blank_row;
    return is_blank_row;
}

static void take_row(struct table *table, struct row row, size_t count) {
    struct records *records = table->records;
    struct span whole = row.text;
    row.text = records_trim(records, whole, table->delimiter);
    bool may_be_other = likeness_of(table, table->cells[0]) == NO_URL || count != table->width ||
                        table->has_comments;
    if (span_equal(row.text, buffer_span(&table->header)) && row.text.size > 0) {
        return;
    }
    if (!row.fault && may_be_other && take_other_row(table, row.text, count)) {
        return;
    }
    table->url_lead += row.fault && holds_url(whole);
    table->width = table->width > 0 ? table->width : count;
    struct error error;
    if (!check_fit(table, row, count, &error) ||
        !records_add(records, row.text, row.line, &error)) {
        records_reject(records, whole, row.line, error.message);
    }
}

static enum step take_line(struct records *records) {
    struct table *table = records->state;
    struct span line;
    if (!framer_next_line(table->framer, &line)) {
        return STEP_NEEDS_TEXT;
    }
    size_t count = split_row(table, records_trim(records, line, table->delimiter));
    if (count == 0) {
        framer_rewind(table->framer, framer_place_of(table->framer, line));
        return STEP_DECLINED;
    }
    take_row(table, (struct row){line, table->framer->line_count, NULL}, count);
    return STEP_TAKEN;
}

static bool find_cell(struct records *records, size_t index, struct span row, struct span *value,
                      struct error *error) {
    (void)row;
    (void)error;
    *value = cell_value(((struct table *)records->state)->cells[index], records_scratch(records));
    return true;
}

static void read_table(struct records *records) {
    const char *const *selectors = records->options->key.selectors;
    struct table table = {.records = records, .framer = &records->framer};
    records->state = &table;
    for (size_t i = 0; i == 0 || (selectors[i] && table.number > 0); i++) {
        if (i == 0 || key_column_number(selectors[i]) == 0) {
            table.name = trim(span_of(selectors[i]));
            table.number = key_column_number(selectors[i]);
        }
    }
    bool is_usable = find_layout(&table);
    for (struct row row;
         is_usable && records_take_lines(records, take_line) && read_row(&table, &row);) {
        records_make_room(records);
        size_t count = split_row(&table, records_trim(records, row.text, table.delimiter));
        take_row(&table, row, count);
    }
    buffer_free(&table.header);
    buffer_free(&table.scratch);
    records->state = NULL;
}

// It holds this file's header, the one that is printed, and the scratch space. Each may have grown.
const struct record_format CSV_FORMAT = {read_table, find_cell, 4 * HEADER_MAX_SIZE, true};
