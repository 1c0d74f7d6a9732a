#include "input/records.h"

#include "key/csv.h"
#include "key/text.h"

#include <inttypes.h>

void records_init(struct records *records, const struct reader_options *options,
                  struct framer *framer, struct rejects *rejects) {
    *records = (struct records){
        .options = options,
        .framer = framer,
        .rejects = rejects,
        .key_maker = key_maker_new(&options->key, options->raw),
    };
}

void records_free(struct records *records) {
    key_maker_free(records->key_maker);
    heading_free(&records->heading);
    buffer_free(&records->message);
    buffer_free(&records->header);
}

static bool is_table(const struct records *records) {
    return records->options->key.source == KEY_COLUMN;
}

void records_restart(struct records *records, const char *file_name) {
    records->file_name = file_name;
    records->rows = (struct rows){0};
    records->seeks_heading = is_table(records);
    if (records->seeks_heading) {
        heading_restart(&records->heading, &records->options->key);
    }
}

struct place records_kept(const struct records *records) {
    return records->seeks_heading ? records->heading.first_row
                                  : rows_kept(&records->rows, records->framer);
}

// Line 0 is the file as a whole.
static void report(struct records *records, struct chunk *chunk, uint64_t line, const char *cause) {
    struct buffer *message = &records->message;
    message->size = 0;
    if (line > 0) {
        buffer_printf(message, "%s:%" PRIu64 ": %s", records->file_name, line, cause);
    } else {
        buffer_printf(message, "%s: %s", records->file_name, cause);
    }
    chunk->error_count++;
    if (records->options->report) {
        records->options->report(records->options->context, message->data);
    }
}

void records_report_file(struct records *records, struct chunk *chunk, const char *cause) {
    report(records, chunk, 0, cause);
}

static void reject(struct records *records, struct chunk *chunk, const struct row *row,
                   const char *cause) {
    report(records, chunk, row->line, cause);
    rejects_add(records->rejects, row->text);
}

static bool keeps_blanks(const struct records *records) {
    return records->framer->ending != ENDS_IN_CR_OR_LF;
}

static struct span text_of(const struct records *records, struct span line, char delimiter) {
    if (keeps_blanks(records)) {
        return line;
    }
    struct span trimmed = trim(line);
    bool is_settled = trimmed.size == line.size || trimmed.size == 0 || !is_blank(delimiter);
    return is_settled ? trimmed : trim_except(line, delimiter);
}

static bool add_record(struct records *records, struct chunk *chunk, struct span text,
                       uint64_t line, struct error *error) {
    struct record *record = &chunk->records[chunk->count];
    record->text = text;
    if (!key_make(records->key_maker, text, &record->key, error)) {
        return false;
    }
    if (records->options->wants_origins) {
        chunk->origins[chunk->count] =
            (struct origin){key_maker_url(records->key_maker), records->file_name, line};
    }
    chunk->count++;
    return true;
}

// The hot path: each line is its own key.
static void add_plain_lines(const struct records *records, struct chunk *chunk,
                            const struct span *lines, size_t line_count) {
    bool trims = !keeps_blanks(records);
    size_t count = 0;
    for (size_t i = 0; i < line_count; i++) {
        struct span text = trims ? trim(lines[i]) : lines[i];
        chunk->records[count] = (struct record){text, text};
        count += text.size > 0;
    }
    chunk->count = count;
    chunk->blank_count += line_count - count;
}

static void add_keyed_lines(struct records *records, struct chunk *chunk, const struct span *lines,
                            size_t line_count) {
    uint64_t first_line = records->framer->line_count - line_count + 1;
    for (size_t i = 0; i < line_count; i++) {
        if (!key_maker_has_room(records->key_maker)) {
            struct place place = framer_place_of(records->framer, lines[i]);
            framer_rewind(records->framer, (struct place){place.offset, first_line + i - 1});
            return;
        }
        struct span text = text_of(records, lines[i], records->options->key.delimiter);
        struct error error;
        if (text.size == 0) {
            chunk->blank_count++;
        } else if (!add_record(records, chunk, text, first_line + i, &error)) {
            struct row row = {.text = lines[i], .line = first_line + i};
            reject(records, chunk, &row, error.message);
        }
    }
}

static bool take_lines(struct records *records, struct chunk *chunk) {
    const struct key_options *key = &records->options->key;
    struct span lines[RECORDS_PER_CHUNK];
    size_t count = framer_split(records->framer, lines, COUNT_OF(lines));
    if (key->source == KEY_WHOLE_RECORD && !key_is_normalized(key) &&
        !records->options->wants_origins) {
        add_plain_lines(records, chunk, lines, count);
    } else {
        add_keyed_lines(records, chunk, lines, count);
    }
    return count > 0;
}

static void add_row(struct records *records, struct chunk *chunk, const struct row *row) {
    const struct layout *layout = &records->heading.layout;
    struct span text = text_of(records, row->text, layout->delimiter);
    struct error error;
    if (row->has_unclosed_quote) {
        reject(records, chunk, row, "a quote is never closed");
    } else if (csv_row_is_empty(text, layout->delimiter)) {
        chunk->blank_count++;
    } else if (span_equal(text, buffer_span(&layout->header))) {
        return; // the header again, as after `cat a.csv b.csv`
    } else if (!add_record(records, chunk, text, row->line, &error)) {
        reject(records, chunk, row, error.message);
    }
}

static bool take_rows(struct records *records, struct chunk *chunk) {
    const struct layout *layout = &records->heading.layout;
    const char delimiters[] = {layout->delimiter, 0};
    size_t count = 0;
    struct row row;
    while (count < RECORDS_PER_CHUNK && key_maker_has_room(records->key_maker) &&
           rows_next(&records->rows, records->framer, delimiters, &row)) {
        add_row(records, chunk, &row);
        count++;
    }
    if (chunk->count > 0 && !records->has_delivered) {
        records->has_delivered = true;
        buffer_append(&records->header, layout->header.data, layout->header.size);
    }
    return count > 0;
}

static enum heading_verdict read_heading(struct records *records) {
    struct heading *heading = &records->heading;
    struct framer *framer = records->framer;
    for (struct row row; rows_next(&records->rows, framer, heading->delimiters, &row);) {
        enum heading_verdict verdict =
            heading_add_row(heading, row.text, framer_next_place(framer));
        if (verdict != HEADING_UNSURE) {
            return verdict;
        }
    }
    bool is_stuck = flow_is_over(framer->flow) || framer_is_full(framer, heading->first_row);
    return is_stuck ? heading_conclude(heading) : HEADING_UNSURE;
}

static enum records_status seek_heading(struct records *records, struct chunk *chunk) {
    enum heading_verdict verdict = read_heading(records);
    // In a file that ends early, that is the cause to report, not the header that was lost.
    if (verdict == HEADING_UNSURE ||
        (verdict == HEADING_NO_COLUMN && records->framer->flow == FLOW_FAILED)) {
        return RECORDS_NEED_TEXT;
    }
    if (verdict == HEADING_NO_COLUMN) {
        struct error error;
        heading_explain(&records->heading, &error);
        records_report_file(records, chunk, error.message);
        return RECORDS_GAVE_UP;
    }
    const struct layout *layout = &records->heading.layout;
    if (layout->skips_data) {
        report(records, chunk, layout->data_start.lines_before,
               "the URLs above this header were skipped; move it to the top");
    }
    key_maker_set_columns(records->key_maker, layout->column_indexes, layout->delimiter);
    framer_rewind(records->framer, layout->data_start);
    records->rows = (struct rows){0};
    records->seeks_heading = false;
    return RECORDS_MORE;
}

static enum records_status skip_long_record(struct records *records) {
    struct framer *framer = records->framer;
    struct span rest = span_of("");
    if (framer_split(framer, &rest, 1) == 0 && !flow_is_over(framer->flow)) {
        rejects_add_piece(records->rejects, framer_take_unfinished(framer));
        return RECORDS_NEED_TEXT;
    }
    rejects_add(records->rejects, rest);
    records->is_skipping = false;
    return RECORDS_MORE;
}

enum records_status records_take(struct records *records, struct chunk *chunk) {
    struct framer *framer = records->framer;
    if (records->seeks_heading) {
        return seek_heading(records, chunk);
    }
    if (records->is_skipping) {
        return skip_long_record(records);
    }
    key_maker_restart(records->key_maker, framer->text.capacity);
    if (is_table(records) ? take_rows(records, chunk) : take_lines(records, chunk)) {
        return RECORDS_MORE;
    }
    if (framer_is_full(framer, records_kept(records))) {
        report(records, chunk, framer->line_count + 1, "the record is longer than 32 MiB");
        records->is_skipping = true;
        return skip_long_record(records);
    }
    return RECORDS_NEED_TEXT;
}
