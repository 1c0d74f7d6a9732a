// Each row of CSV or TSV below the header is a record.
#include "input/heading.h"
#include "input/hints.h"
#include "input/records.h"
#include "input/rows.h"
#include "key/csv.h"

#include <stdlib.h>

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
