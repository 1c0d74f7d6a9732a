#include "input/records.h"

#include "key/text.h"

#include <inttypes.h>

static enum line_ending ending_for(const struct reader_options *options) {
    if (options->null_terminated) {
        return ENDS_IN_NUL;
    }
    return options->raw ? ENDS_IN_LF : ENDS_IN_CR_OR_LF;
}

void records_init(struct records *records, const struct reader_options *options,
                  struct input_memory *memory) {
    *records = (struct records){
        .options = options,
        .memory = memory,
        .key_maker = key_maker_new(&options->key, options->raw),
    };
    framer_init(&records->framer, ending_for(options));
    rejects_init(&records->rejects, options->rejects_path, options->rejects_fd,
                 options->null_terminated ? '\0' : '\n');
}

void records_free(struct records *records) {
    rejects_finish(&records->rejects);
    framer_free(&records->framer);
    key_maker_free(records->key_maker);
    buffer_free(&records->message);
    buffer_free(&records->header);
}

struct span records_trim(const struct records *records, struct span line, char delimiter) {
    if (records->framer.ending != ENDS_IN_CR_OR_LF) {
        return line;
    }
    struct span trimmed = trim(line);
    bool is_settled = trimmed.size == line.size || trimmed.size == 0 || !is_blank(delimiter);
    return is_settled ? trimmed : trim_except(line, delimiter);
}

void records_report(struct records *records, uint64_t line, const char *cause) {
    struct buffer *message = &records->message;
    message->size = 0;
    if (line > 0) {
        buffer_printf(message, "%s:%" PRIu64 ": %s", records->file_name, line, cause);
    } else {
        buffer_printf(message, "%s: %s", records->file_name, cause);
    }
    records->chunk->error_count++;
    if (records->options->report) {
        records->options->report(records->options->context, message->data);
    }
}

void records_reject(struct records *records, struct span text, uint64_t line, const char *cause) {
    records_report(records, line, cause);
    rejects_add(&records->rejects, text);
}

enum records_status records_await_line(struct records *records, struct place kept) {
    if (!framer_is_full(&records->framer, kept)) {
        return RECORDS_NEED_TEXT;
    }
    records_report(records, records->framer.line_count + 1, RECORD_TOO_LONG);
    records->is_skipping = true;
    return RECORDS_MORE;
}

enum records_status records_skip_line(struct records *records) {
    struct framer *framer = &records->framer;
    struct span rest = span_of("");
    if (framer_split(framer, &rest, 1) == 0 && !flow_is_over(framer->flow)) {
        rejects_add_piece(&records->rejects, framer_take_piece(framer, SIZE_MAX));
        return RECORDS_NEED_TEXT;
    }
    rejects_add(&records->rejects, rest);
    records->is_skipping = false;
    return RECORDS_MORE;
}
