// Each line is a record.
#include "input/records.h"
#include "key/text.h"

// The hot path: each line is its own key.
static void add_plain_lines(struct records *records, const struct span *lines, size_t line_count) {
    struct chunk *chunk = records->chunk;
    bool trims = records->framer.ending == ENDS_IN_CR_OR_LF;
    size_t count = 0;
    for (size_t i = 0; i < line_count; i++) {
        struct span text = trims ? trim(lines[i]) : lines[i];
        chunk->records[count] = (struct record){text, text};
        count += text.size > 0;
    }
    chunk->count = count;
    chunk->blank_count += line_count - count;
}

static void add_keyed_lines(struct records *records, const struct span *lines, size_t line_count) {
    uint64_t first_line = records->framer.line_count - line_count + 1;
    for (size_t i = 0; i < line_count; i++) {
        if (!records_have_room(records)) {
            framer_give_back(&records->framer, lines + i, line_count - i);
            return;
        }
        struct span text = records_trim(records, lines[i], records->options->key.delimiter);
        struct error error;
        if (text.size == 0) {
            records->chunk->blank_count++;
        } else if (!records_add(records, text, first_line + i, &error)) {
            records_reject(records, lines[i], first_line + i, error.message);
        }
    }
}

static enum records_status take_lines(struct records *records, void *state) {
    (void)state;
    const struct reader_options *options = records->options;
    struct span lines[RECORDS_PER_CHUNK];
    size_t count = framer_split(&records->framer, lines, COUNT_OF(lines));
    if (options->key.source == KEY_WHOLE_RECORD && !key_is_normalized(&options->key) &&
        !options->wants_origins) {
        add_plain_lines(records, lines, count);
    } else {
        add_keyed_lines(records, lines, count);
    }
    return count > 0 ? RECORDS_MORE
                     : records_await_line(records, framer_next_place(&records->framer));
}

const struct record_format LINE_FORMAT = {.take = take_lines};
