#include "input/records.h"

#include "base/codec.h"
#include "base/file.h"
#include "input/hints.h"
#include "key/url.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

void records_init(struct records *records, const struct reader_options *options,
                  struct chunk *chunk) {
    const struct key_options *key = &options->key;
    *records = (struct records){
        .options = options,
        .intake = {.options = options},
        .value_count = key_selector_count(key),
        .normalizer = {.rules = key->normal_form, .ignored_params = key->ignored_params},
        .rejects = {options->rejects_path, options->rejects_fd,
                    .terminator = options->null_terminated ? '\0' : '\n'},
        .total_size = -1,
        .chunk = chunk,
        .chooses_sites = options->sites && site_choice_is_on(options->sites),
    };
}

void records_free(struct records *records) {
    buffer_free(&records->rejects.pending);
    buffer_free(&records->header);
    buffer_free(&records->given_hints);
}

// Delivering

// Takes the records of other sites out of the chunk.
static void choose_sites(struct records *records) {
    struct chunk *chunk = records->chunk;
    bool is_handled[RECORDS_PER_CHUNK];
    if (records->url_count > 0 &&
        !site_choice_decide(records->options->sites, records->urls, records->url_count,
                            is_handled) &&
        records->options->key.source == KEY_WHOLE_RECORD) {
        records_hint(records, HINT_NO_SITE);
    }
    chunk->count -= records->url_count;
    for (size_t i = 0, first = chunk->count; i < records->url_count; i++) {
        chunk->records[chunk->count] = chunk->records[first + i];
        chunk->origins[chunk->count] = chunk->origins[first + i];
        chunk->count += is_handled[i];
        chunk->skipped_count += !is_handled[i];
    }
    records->url_count = 0;
}

static double progress_of(const struct records *records) {
    const struct stream *file = records->framer.text;
    while (file->packed) {
        file = file->packed;
    }
    double done = (double)(records->done_size + stream_offset(file) - 1);
    double total = (double)records->total_size;
    return total < 0 ? -1 : done < total ? done / total : 1;
}

// False if the rejects cannot be written.
static bool complete_chunk(struct records *records) {
    choose_sites(records);
    bool has_header = records->has_given_record && records->options->text == TEXT_WHOLE;
    records->chunk->header = has_header ? buffer_span(&records->header) : span_of("");
    records->chunk->progress = progress_of(records);
    struct error error;
    return rejects_flush(&records->rejects, &error);
}

static void deliver(struct records *records) {
    const struct reader_options *options = records->options;
    bool can_go_on = complete_chunk(records);
    records->intake.is_stopped = records->intake.is_stopped ||
                                 !options->take(options->context, records->chunk) || !can_go_on;
    chunk_clear(records->chunk);
    records->kept.size = 0;
}

void records_make_room(struct records *records) {
    if (!records_have_room(records)) {
        deliver(records);
    }
}

// Errors and hints

static void tell(const struct records *records, void (*listener)(void *, const char *),
                 uint64_t line, const char *text) {
    struct buffer message = {0};
    if (line > 0) {
        buffer_printf(&message, "%s:%" PRIu64 ": ", records->file_name, line);
    } else if (records->file_name) {
        buffer_printf(&message, "%s: ", records->file_name);
    }
    buffer_printf(&message, "%s", text);
    if (listener && !records->intake.is_stopped) {
        listener(records->options->context, message.data);
    }
    buffer_free(&message);
}

void records_report(struct records *records, uint64_t line, const char *cause) {
    choose_sites(records); // so that the listener can tell how many records precede the error
    records->chunk->error_count++;
    tell(records, records->options->report, line, cause);
}

void records_reject(struct records *records, struct span text, uint64_t line, const char *cause) {
    records_report(records, line, cause);
    rejects_add(&records->rejects, text);
}

void records_hint(struct records *records, const char *advice) {
    struct buffer *given = &records->given_hints;
    if (advice && !(given->size > 0 && memmem(given->data, given->size, advice, strlen(advice)))) {
        buffer_printf(given, "%s", advice);
        tell(records, records->options->hint, 0, advice);
    }
}

// Reading

// Makes room for the last record of a chunk, which may be as long as the text can hold, and adds
// its unescaped URL, the normal form, and the digests. The chunk must be empty.
static void fit_to_text(struct records *records) {
    size_t size = records->framer.text->capacity;
    bool normalizes = normalizer_is_on(&records->normalizer);
    size_t capacity = RECORDS_KEPT_LIMIT + (records->format->copies ? size : 0) +
                      (normalizes ? MIN(size, URL_MAX_SIZE) + 1 : 0) +
                      KEY_MAX_VALUES * sizeof(XXH128_canonical_t);
    intake_hold(&records->intake, &records->memory,
                capacity + normalizer_memory(&records->normalizer, size) + records->format->memory);
    if (records->kept.capacity < capacity) {
        buffer_free(&records->kept);
        buffer_reserve(&records->kept, capacity);
    }
}

// What a long record took is given back, so that it does not add to what the next text takes.
void records_read(struct records *records, const struct record_format *format, struct stream *text,
                  const char *name) {
    const struct reader_options *options = records->options;
    enum line_ending ending = options->raw ? ENDS_IN_LF : ENDS_IN_CR_OR_LF;
    records->framer =
        (struct framer){text, .ending = options->null_terminated ? ENDS_IN_NUL : ending};
    records->format = format;
    records->file_name = name;
    fit_to_text(records);
    records_hint(records, hint_for_document(stream_span(text), options->key.source));
    format->read(records);
    if (text->flow == FLOW_FAILED) {
        records_report(records, 0, text->error.message);
    }
    deliver(records);
    records->file_name = NULL;
    buffer_free(&records->kept);
    normalizer_free(&records->normalizer);
    intake_hold(&records->intake, &records->memory, 0);
}

bool records_read_on(struct records *records) {
    deliver(records);
    bool has_read = stream_refill(records->framer.text);
    fit_to_text(records);
    return has_read;
}

int records_peek(struct records *records, size_t distance) {
    const struct stream *text = records->framer.text;
    while (stream_span(text).size <= distance) {
        if (!records_read_on(records)) {
            return -1;
        }
    }
    return (unsigned char)stream_span(text).data[distance];
}

bool records_read_line(struct records *records, struct span *line) {
    while (!framer_next_line(&records->framer, line)) {
        if (!records_read_on(records)) {
            return false;
        }
    }
    return true;
}

// One that is too long waits in a scratch file, so that no other record gets into its middle.
void records_skip_line(struct records *records) {
    struct stream *text = records->framer.text;
    struct rejects *rejects = &records->rejects;
    struct span rest = span_of("");
    int fd = -1;
    uint64_t size = 0;
    for (bool has_more = true; has_more && !records_read_line(records, &rest);) {
        struct span piece = stream_span(text);
        fd = rejects->path && size == 0 && piece.size > 0 ? open_scratch_file() : fd;
        if (rejects->path && piece.size > 0 && (fd < 0 || !write_all(fd, piece.data, piece.size))) {
            rejects->write_errno = errno;
        }
        size += piece.size;
        framer_advance(&records->framer, piece.size);
        has_more = text->flow == FLOW_MORE;
    }
    if (fd >= 0) {
        rejects_add_long(rejects, fd, size, rest);
        close(fd);
    } else {
        rejects_add(rejects, rest);
    }
}

static enum step take_lines_at_hand(struct records *records, line_taker *take) {
    enum step step = STEP_TAKEN;
    while (step == STEP_TAKEN && records_have_room(records)) {
        step = take(records);
    }
    return step;
}

bool records_take_lines(struct records *records, line_taker *take) {
    const struct stream *text = records->framer.text;
    while (!records->intake.is_stopped) {
        enum step step = take_lines_at_hand(records, take);
        if (step == STEP_TAKEN) {
            deliver(records);
        } else if (step == STEP_DECLINED) {
            return true;
        } else if (stream_is_full(text)) {
            records_report(records, records->framer.line_count + 1, RECORD_TOO_LONG);
            records_skip_line(records);
        } else if (text->flow != FLOW_MORE) {
            break;
        } else if (stream_is_idle(text)) {
            deliver(records);
            records->resting_taker = take;
            intake_pause(&records->intake, text->fd);
            records->resting_taker = NULL;
        } else {
            records_read_on(records);
        }
    }
    return false;
}

bool records_take_arrived(struct records *records) {
    if (!records->resting_taker) {
        return false;
    }
    records->kept.size = 0;
    return stream_take_arrived(records->framer.text) &&
           take_lines_at_hand(records, records->resting_taker) == STEP_NEEDS_TEXT &&
           complete_chunk(records);
}

struct span records_trim(const struct records *records, struct span line, char delimiter) {
    if (records->framer.ending != ENDS_IN_CR_OR_LF) {
        return line;
    }
    struct span trimmed = trim(line);
    bool may_have_lost_delimiter = is_blank(delimiter) && trimmed.size < line.size;
    return may_have_lost_delimiter && trimmed.size > 0 ? trim_except(line, delimiter) : trimmed;
}

// Keys

static struct span keep(struct records *records, const void *data, size_t size) {
    assert(size <= records->kept.capacity - records->kept.size);
    return (struct span){memcpy(buffer_extend(&records->kept, size), data, size), size};
}

static inline struct span normal_form(struct records *records, struct span url) {
    if (!normalizer_is_on(&records->normalizer)) {
        return url;
    }
    records->has_normalized = true;
    records->has_met_scheme = records->has_met_scheme || url_scheme_size(url) > 0;
    struct span form = normalize(&records->normalizer, url);
    return form.data == url.data ? form : keep(records, form.data, form.size);
}

static XXH128_canonical_t digest_of(struct span value) {
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits(value.data, value.size));
    return digest;
}

// An unescaped URL is kept. Any other unescaped value lasts only until the next call.
static inline bool find_value(struct records *records, size_t index, struct span record,
                              struct span *value, struct error *error) {
    if (!records->format->find(records, index, record, value, error)) {
        return false;
    }
    if (index == 0 && value->data == records_scratch(records)) {
        records->kept.size += value->size;
    }
    *value = records->options->raw ? *value : trim(*value);
    const struct key_options *key = &records->options->key;
    return index > 0 || value->size > 0 ||
           fail(error, "%s \"%s\" is empty", key->source == KEY_COLUMN ? "column" : "field",
                key->selectors[0]);
}

static inline void add_to_chunk(struct records *records, struct record record, struct span url,
                                struct span form, uint64_t line) {
    struct chunk *chunk = records->chunk;
    if (records->options->wants_origins) {
        chunk->origins[chunk->count] = (struct origin){url, records->file_name, line};
    }
    if (records->chooses_sites) {
        records->urls[records->url_count++] = url;
    }
    if (records->options->text != TEXT_WHOLE) {
        record.text = records->options->text == TEXT_URL ? url : form;
    }
    chunk->records[chunk->count++] = record;
    records->has_given_record = true;
}

bool records_add(struct records *records, struct span text, uint64_t line, struct error *error) {
    if (records_fear_nul(records) && span_has(text, 0)) {
        return fail(error, "the line " HOLDS_NUL);
    }
    // The URL comes last, since the other values borrow the room in which it may be kept.
    size_t count = records->value_count;
    XXH128_canonical_t digests[KEY_MAX_VALUES];
    for (size_t i = 1; i < count; i++) {
        struct span value;
        if (!find_value(records, i, text, &value, error)) {
            return false;
        }
        digests[i] = digest_of(value);
    }
    struct span url = text;
    if (count > 0 && !find_value(records, 0, text, &url, error)) {
        return false;
    }
    char terminator = records->rejects.terminator;
    if (records->options->text != TEXT_WHOLE && span_has(url, terminator)) {
        return fail(error, "the URL holds a %s, and would be printed as two",
                    terminator ? "line feed" : "NUL");
    }
    struct span form = normal_form(records, url);
    struct span key = form;
    if (count > 1) {
        digests[0] = digest_of(form);
        key = keep(records, digests, count * sizeof digests[0]);
    }
    add_to_chunk(records, (struct record){text, key}, url, form, line);
    return true;
}

struct span records_add_entry(struct records *records, struct span url, struct span link,
                              struct span id, struct span date, uint64_t line) {
    bool is_link = link.data == url.data;
    url = keep(records, url.data, url.size);
    struct span form =
        id.size > 0 ? keep(records, id.data, id.size)
                    : normal_form(records, is_link ? url : keep(records, link.data, link.size));
    struct span key = form;
    if (date.size > 0) {
        XXH128_canonical_t digests[] = {digest_of(form), digest_of(date)};
        key = keep(records, digests, sizeof digests);
    }
    add_to_chunk(records, (struct record){url, key}, url, form, line);
    return key;
}
