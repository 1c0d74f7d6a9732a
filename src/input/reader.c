#include "input/reader.h"

#include "base/memory.h"
#include "input/decode.h"
#include "input/records.h"

#include <stdlib.h>

struct reader {
    struct reader_options options;
    size_t next_input;
    bool is_in_file;
    struct error file_error;
    int64_t total_size;    // of all inputs; -1 unless all are regular files
    struct queue literals; // as the lines of a file; no data if there are none

    struct input_memory memory;
    struct source source;
    struct unpack *unpack;
    struct decode *decode;
    struct framer framer;
    struct records records;
    struct rejects rejects;
};

static enum line_ending ending_for(const struct reader_options *options) {
    if (options->null_terminated) {
        return ENDS_IN_NUL;
    }
    return options->raw ? ENDS_IN_LF : ENDS_IN_CR_OR_LF;
}

static char terminator_for(const struct reader_options *options) {
    return options->null_terminated ? '\0' : '\n';
}

static struct queue join_literals(const struct reader_options *options) {
    struct buffer text = {0};
    char terminator = terminator_for(options);
    for (size_t i = 0; i < options->literal_count; i++) {
        buffer_append(&text, options->literals[i], strlen(options->literals[i]));
        buffer_append(&text, &terminator, 1);
    }
    return (struct queue){.data = text.data, .end = text.size, .capacity = text.capacity};
}

static void choose_inputs(struct reader_options *options) {
    static const char *const standard_input[] = {"-"};
    if (options->literal_count > 0) {
        options->path_count = 0;
    } else if (options->path_count == 0) {
        options->paths = standard_input;
        options->path_count = 1;
    }
}

static int64_t total_size_of(const struct reader_options *options) {
    int64_t total = 0;
    for (size_t i = 0; i < options->path_count; i++) {
        struct stat status;
        if (!source_stat(options->paths[i], &status) || !S_ISREG(status.st_mode)) {
            return -1;
        }
        total += status.st_size;
    }
    return options->path_count > 0 ? total : -1;
}

struct reader *reader_open(const struct reader_options *options, struct error *error) {
    if (!key_options_check(&options->key, error)) {
        return NULL;
    }
    struct reader *reader = allocate(1, sizeof *reader);
    reader->options = *options;
    choose_inputs(&reader->options);
    reader->total_size = total_size_of(&reader->options);
    reader->literals = join_literals(options);
    reader->memory.will_hold = options->will_hold;
    reader->memory.context = options->context;
    reader->source.fd = -1;
    reader->unpack = unpack_new(&reader->source, &reader->memory, options->raw);
    reader->decode = decode_new(reader->unpack, options->raw || options->null_terminated);
    framer_init(&reader->framer, ending_for(options));
    records_init(&reader->records, &reader->options, &reader->framer, &reader->rejects);
    rejects_init(&reader->rejects, options->rejects_path, options->rejects_fd,
                 terminator_for(options));
    return reader;
}

void reader_close(struct reader *reader) {
    if (!reader) {
        return;
    }
    rejects_finish(&reader->rejects);
    records_free(&reader->records);
    framer_free(&reader->framer);
    decode_free(reader->decode);
    unpack_free(reader->unpack);
    source_close(&reader->source);
    free(reader->literals.data);
    free(reader);
}

static void announce_records(struct reader *reader, size_t capacity) {
    input_memory_raise(
        &reader->memory, MEMORY_FOR_RECORDS,
        capacity + key_maker_memory(reader->records.key_maker, capacity) +
            (reader->options.key.source == KEY_COLUMN ? heading_memory(capacity) : 0));
}

static bool has_next_input(const struct reader *reader) {
    return reader->next_input < (reader->literals.data ? 1 : reader->options.path_count);
}

static void begin_file(struct reader *reader, struct chunk *chunk) {
    const char *path = reader->literals.data ? NULL : reader->options.paths[reader->next_input];
    reader->next_input++;
    unpack_restart(reader->unpack);
    decode_restart(reader->decode);
    framer_restart(&reader->framer);
    records_restart(&reader->records, path ? source_name(path) : "arguments");
    reader->is_in_file = !path || source_open(&reader->source, path, &reader->file_error);
    if (!reader->is_in_file) {
        records_report_file(&reader->records, chunk, reader->file_error.message);
    }
}

static void end_file(struct reader *reader) {
    source_close(&reader->source);
    reader->is_in_file = false;
}

static enum flow add_text(struct reader *reader) {
    struct framer *framer = &reader->framer;
    struct place kept = records_kept(&reader->records);
    announce_records(reader, framer_capacity_needed(framer, kept));
    framer_make_room(framer, kept);
    if (!reader->literals.data) {
        return decode_read(reader->decode, &framer->text, &reader->file_error);
    }
    bool is_over = queue_span(&reader->literals).size == 0;
    queue_move(&framer->text, &reader->literals);
    return is_over ? FLOW_END : FLOW_MORE;
}

// Text is added only while the chunk has no records, which point into it.
static enum reader_status advance_file(struct reader *reader, struct chunk *chunk) {
    enum records_status status = records_take(&reader->records, chunk);
    if (status == RECORDS_MORE) {
        return READER_MORE;
    }
    if (status == RECORDS_NEED_TEXT && !flow_is_over(reader->framer.flow)) {
        reader->framer.flow = add_text(reader);
        return reader->framer.flow == FLOW_WAIT ? READER_IDLE : READER_MORE;
    }
    if (status == RECORDS_NEED_TEXT && reader->framer.flow == FLOW_FAILED) {
        records_report_file(&reader->records, chunk, reader->file_error.message);
    }
    end_file(reader);
    return READER_MORE;
}

enum reader_status reader_next(struct reader *reader, struct chunk *chunk, struct error *error) {
    chunk->count = 0;
    chunk->blank_count = 0;
    chunk->error_count = 0;
    enum reader_status status = READER_MORE;
    if (reader->is_in_file) {
        status = advance_file(reader, chunk);
    } else if (has_next_input(reader)) {
        begin_file(reader, chunk);
    } else {
        status = READER_END;
    }
    return rejects_flush(&reader->rejects, error) ? status : READER_FAILED;
}

int reader_fd(const struct reader *reader) {
    return reader->source.fd;
}

struct span reader_header(const struct reader *reader) {
    return buffer_span(&reader->records.header);
}

double reader_progress(const struct reader *reader) {
    if (reader->total_size < 0) {
        return -1;
    }
    bool is_done = !reader->is_in_file && !has_next_input(reader);
    if (is_done || reader->source.bytes_read >= (uint64_t)reader->total_size) {
        return 1;
    }
    return (double)reader->source.bytes_read / (double)reader->total_size;
}
