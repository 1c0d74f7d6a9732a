// Bytes pass through these stages, none of which ever waits:
//
//   source -> unpack -> decode -> framer -> a record format -> records
//
// A file holds one text, or several if it is an archive, and each text starts afresh at decode.
#include "input/reader.h"

#include "input/decode.h"
#include "input/records.h"

#include <stdlib.h>

// Past this, the origin of a record in an archive names only the archive.
#define MEMBER_NAMES_CAPACITY (2 * MIB)

enum reader_stage {
    BETWEEN_FILES,
    BETWEEN_TEXTS,
    IN_TEXT,
};

struct reader {
    struct reader_options options;
    size_t next_input;
    enum reader_stage stage;
    struct error file_error;
    int64_t total_size;         // of all inputs; -1 unless all are regular files
    struct queue literals;      // as the lines of a file; no data if there are none
    struct buffer member_names; // for origins; never moves

    struct input_memory memory;
    struct source source;
    struct unpack *unpack;
    struct decode *decode;
    const struct record_format *format;
    void *format_state;
    struct records records;
    struct hints hints;
};

static const struct record_format *const FORMATS[] = {
    [KEY_WHOLE_RECORD] = &LINE_FORMAT, [KEY_FIELD] = &LINE_FORMAT,      [KEY_COLUMN] = &CSV_FORMAT,
    [KEY_JSON] = &JSON_FORMAT,         [KEY_SITEMAP] = &SITEMAP_FORMAT,
};

static struct queue join_literals(const struct reader_options *options) {
    struct buffer text = {0};
    char terminator = options->null_terminated ? '\0' : '\n';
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
    reader->unpack =
        unpack_new(&reader->source, &reader->memory, options->raw, options->null_terminated);
    bool is_exact = options->raw || options->null_terminated;
    reader->decode = decode_new(reader->unpack, is_exact && options->key.source != KEY_SITEMAP);
    reader->format = FORMATS[options->key.source];
    records_init(&reader->records, &reader->options, &reader->memory);
    return reader;
}

static void begin_text(struct reader *reader) {
    decode_restart(reader->decode);
    framer_restart(&reader->records.framer);
    reader->format_state = reader->format->open ? reader->format->open(&reader->records) : NULL;
    reader->stage = IN_TEXT;
}

static void end_text(struct reader *reader) {
    if (reader->format_state) {
        reader->format->close(reader->format_state);
    }
    reader->format_state = NULL;
    reader->stage = reader->literals.data ? BETWEEN_FILES : BETWEEN_TEXTS;
}

void reader_close(struct reader *reader) {
    if (!reader) {
        return;
    }
    end_text(reader);
    records_free(&reader->records);
    decode_free(reader->decode);
    unpack_free(reader->unpack);
    source_close(&reader->source);
    buffer_free(&reader->member_names);
    free(reader->literals.data);
    free(reader);
}

static bool has_next_input(const struct reader *reader) {
    return reader->next_input < (reader->literals.data ? 1 : reader->options.path_count);
}

static const char *present_path(const struct reader *reader) {
    return reader->options.paths[reader->next_input - 1];
}

static void begin_file(struct reader *reader) {
    reader->next_input++;
    if (reader->literals.data) {
        reader->records.file_name = "arguments";
        begin_text(reader);
        return;
    }
    reader->records.file_name = source_name(present_path(reader));
    if (source_open(&reader->source, present_path(reader), &reader->file_error)) {
        unpack_restart(reader->unpack, reader->records.file_name);
        reader->stage = BETWEEN_TEXTS;
    } else {
        records_report(&reader->records, 0, reader->file_error.message);
    }
}

// The name of the text, in a form that outlives it.
static const char *lasting_name(struct reader *reader) {
    const char *file_name = source_name(present_path(reader));
    const char *name = unpack_name(reader->unpack);
    size_t size = strlen(name) + 1;
    struct buffer *names = &reader->member_names;
    if (strcmp(name, file_name) == 0 || names->size + size > MEMBER_NAMES_CAPACITY) {
        return file_name;
    }
    input_memory_raise(&reader->memory, MEMORY_FOR_NAMES, MEMBER_NAMES_CAPACITY);
    buffer_reserve(names, MEMBER_NAMES_CAPACITY - names->size);
    return memcpy(buffer_extend(names, size), name, size);
}

static enum reader_status seek_text(struct reader *reader) {
    struct records *records = &reader->records;
    enum unpack_event event = unpack_seek(reader->unpack, &reader->file_error);
    if (event == UNPACK_TEXT) {
        records->file_name =
            reader->options.wants_origins ? lasting_name(reader) : unpack_name(reader->unpack);
        begin_text(reader);
    } else if (event == UNPACK_FAILED) {
        records->file_name = unpack_name(reader->unpack);
        records_report(records, 0, reader->file_error.message);
    } else if (event == UNPACK_DONE) {
        source_close(&reader->source);
        reader->stage = BETWEEN_FILES;
    }
    return event == UNPACK_WAITS ? READER_IDLE : READER_MORE;
}

static enum flow add_text(struct reader *reader) {
    struct records *records = &reader->records;
    struct framer *framer = &records->framer;
    struct place kept = reader->format->kept ? reader->format->kept(records, reader->format_state)
                                             : framer_next_place(framer);
    size_t capacity = framer_capacity_needed(framer, kept);
    input_memory_raise(&reader->memory, MEMORY_FOR_RECORDS,
                       capacity + key_maker_memory(records->key_maker, capacity));
    framer_make_room(framer, kept);
    if (reader->literals.data) {
        return queue_move(&framer->text, &reader->literals) > 0 ? FLOW_MORE : FLOW_END;
    }
    enum flow flow = decode_read(reader->decode, &framer->text, &reader->file_error);
    records->is_transcoded = decode_is_transcoding(reader->decode);
    hints_see_text(&reader->hints, records);
    return flow;
}

static enum records_status take_records(struct reader *reader) {
    struct records *records = &reader->records;
    if (records->is_skipping) {
        return records_skip_line(records);
    }
    key_maker_restart(records->key_maker, records->framer.text.capacity);
    enum records_status status = reader->format->take(records, reader->format_state);
    records->has_given_record |= records->chunk->count > 0;
    return status;
}

// Text is added only while the chunk has no records, which point into it.
static enum reader_status advance_text(struct reader *reader) {
    struct framer *framer = &reader->records.framer;
    enum records_status status = take_records(reader);
    if (status == RECORDS_NEED_TEXT && !flow_is_over(framer->flow)) {
        framer->flow = add_text(reader);
        if (framer->flow != FLOW_WAIT) {
            return READER_MORE;
        }
        // A format may put work off for as long as text keeps coming.
        status = take_records(reader);
        if (status == RECORDS_NEED_TEXT) {
            return READER_IDLE;
        }
    }
    if (status == RECORDS_NEED_TEXT && framer->flow == FLOW_FAILED) {
        records_report(&reader->records, 0, reader->file_error.message);
    }
    if (status != RECORDS_MORE) {
        end_text(reader);
    }
    return READER_MORE;
}

enum reader_status reader_next(struct reader *reader, struct chunk *chunk, struct error *error) {
    chunk->count = 0;
    chunk->blank_count = 0;
    chunk->error_count = 0;
    reader->records.chunk = chunk;
    enum reader_status status = READER_MORE;
    if (reader->stage == IN_TEXT) {
        status = advance_text(reader);
    } else if (reader->stage == BETWEEN_TEXTS) {
        status = seek_text(reader);
    } else if (has_next_input(reader)) {
        begin_file(reader);
    } else {
        hints_conclude(&reader->hints, &reader->records);
        status = READER_END;
    }
    return rejects_flush(&reader->records.rejects, error) ? status : READER_FAILED;
}

int reader_fd(const struct reader *reader) {
    return reader->source.fd;
}

struct span reader_header(const struct reader *reader) {
    bool prints_rows = reader->records.options->text == TEXT_WHOLE;
    return prints_rows ? buffer_span(&reader->records.header) : span_of("");
}

double reader_progress(const struct reader *reader) {
    if (reader->total_size < 0) {
        return -1;
    }
    bool is_done = reader->stage == BETWEEN_FILES && !has_next_input(reader);
    if (is_done || reader->source.bytes_read >= (uint64_t)reader->total_size) {
        return 1;
    }
    return (double)reader->source.bytes_read / (double)reader->total_size;
}
