#include "input/records.h"

#include "base/codec.h"
#include "key/url.h"

#include <inttypes.h>

static const struct record_format *const FORMATS[] = {
    [KEY_WHOLE_RECORD] = &LINE_FORMAT, [KEY_FIELD] = &LINE_FORMAT,      [KEY_COLUMN] = &CSV_FORMAT,
    [KEY_JSON] = &JSON_FORMAT,         [KEY_SITEMAP] = &SITEMAP_FORMAT,
};

void records_init(struct records *records, const struct reader_options *options) {
    const struct key_options *key = &options->key;
    *records = (struct records){
        .options = options,
        .chooses_sites = options->sites && site_choice_is_on(options->sites),
        .format = FORMATS[key->source],
        .value_count = key_selector_count(key),
        .normalizer = {.rules = key->normal_form, .ignored_params = key->ignored_params},
        .rejects = {options->rejects_path, options->rejects_fd,
                    .terminator = options->null_terminated ? '\0' : '\n'},
        .framer.ending = options->null_terminated ? ENDS_IN_NUL
                         : options->raw           ? ENDS_IN_LF
                                                  : ENDS_IN_CR_OR_LF,
    };
    framer_restart(&records->framer);
}

void records_free(struct records *records) {
    rejects_finish(&records->rejects);
    free(records->framer.text.data);
    normalizer_free(&records->normalizer);
    buffer_free(&records->header);
    buffer_free(&records->kept);
}

// Takes the records of other sites out of the chunk.
static void choose_sites(struct records *records) {
    struct chunk *chunk = records->chunk;
    bool is_handled[RECORDS_PER_CHUNK];
    if (records->url_count > 0) {
        site_choice_decide(records->options->sites, records->urls, records->url_count, is_handled);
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

// Errors and hints

static void tell(const struct records *records, void (*listener)(void *, const char *),
                 uint64_t line, const char *text) {
    struct buffer message = {0};
    if (line > 0) {
        buffer_printf(&message, "%s:%" PRIu64 ": %s", records->file_name, line, text);
    } else {
        buffer_printf(&message, "%s: %s", records->file_name, text);
    }
    if (listener) {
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
    tell(records, records->options->hint, 0, advice);
}

void records_advise(const struct records *records, const char *advice) {
    if (records->options->hint) {
        records->options->hint(records->options->context, advice);
    }
}

// A document shows what it is this early in its file.
#define TELLING_SIZE (4 * KIB)

#define LOOKS_LIKE(what)                                                                           \
    "this looks like " what ", and whole lines are compared; extract its URLs first"

// Documents that people give by mistake for a list of URLs. The first that fits wins.
static const struct document {
    const char *start;
    const char *marks[8]; // one of these follows, in any case
    bool is_feed;
    const char *advice;
} DOCUMENTS[] = {
    {"<",
     {"<urlset", ":urlset", "<sitemapindex", ":sitemapindex", "<rss", "<feed", "<rdf:RDF"},
     true,
     "this looks like a sitemap or a feed; --sitemap reads its URLs"},
    {"<", {"<opml"}, false, LOOKS_LIKE("OPML")},
    {"<", {"<!doctype netscape", "<!doctype html", "<html", "<a href"}, false, LOOKS_LIKE("HTML")},
    {"<", {"<xbel", "<plist"}, false, LOOKS_LIKE("XML")},
    {"WARC/", {"\nWARC-"}, false, LOOKS_LIKE("a WARC file")},
    {"{", {"\"startedDateTime\""}, false, LOOKS_LIKE("a HAR file")},
    {"{", {"\"bookmark_bar\"", "\"placesRoot\""}, false, LOOKS_LIKE("JSON bookmarks")},
};

static bool is_document(struct span text, const struct document *document) {
    if (!span_starts_with(text, document->start)) {
        return false;
    }
    for (; text.size > 0; text = span_after(text, 1)) {
        for (const char *const *mark = document->marks; *mark; mark++) {
            if (starts_with_ignoring_case(text, *mark)) {
                return true;
            }
        }
    }
    return false;
}

void records_check_document(struct records *records) {
    enum key_source source = records->options->key.source;
    if (framer_next_place(&records->framer).offset > TELLING_SIZE || source == KEY_SITEMAP) {
        return;
    }
    struct span text = queue_span(&records->framer.text);
    text = trim((struct span){text.data, MIN(text.size, TELLING_SIZE)});
    for (size_t i = 0; i < COUNT_OF(DOCUMENTS) && !records->has_named_document; i++) {
        // With an option such as --field, the user may be picking the URLs out already.
        if ((DOCUMENTS[i].is_feed || source == KEY_WHOLE_RECORD) &&
            is_document(text, &DOCUMENTS[i])) {
            records_hint(records, DOCUMENTS[i].advice);
            records->has_named_document = true;
        }
    }
}

// Filling a chunk

// The last record that a chunk takes adds its unescaped URL, the normal form, and the digests.
static size_t kept_capacity(const struct records *records, size_t record_size) {
    bool unescapes = records->format == &JSON_FORMAT || records->format == &CSV_FORMAT;
    bool normalizes = normalizer_is_on(&records->normalizer);
    return RECORDS_KEPT_LIMIT + (unescapes ? record_size : 0) +
           (normalizes ? MIN(record_size, URL_MAX_SIZE) + 1 : 0) +
           KEY_MAX_VALUES * sizeof(XXH128_canonical_t);
}

size_t records_memory(const struct records *records, size_t text_capacity) {
    return text_capacity + kept_capacity(records, text_capacity) +
           normalizer_memory(&records->normalizer, text_capacity) + records->format->memory;
}

enum records_status records_take(struct records *records) {
    size_t capacity = kept_capacity(records, records->framer.text.capacity);
    if (records->kept.capacity < capacity) {
        buffer_free(&records->kept);
        buffer_reserve(&records->kept, capacity);
    }
    records->kept.size = 0;
    enum records_status status = records->format->take(records);
    records->has_given_record |= records->chunk->count > 0;
    choose_sites(records);
    return status;
}

// False if the line's end has not come yet.
static bool skip_line(struct records *records) {
    struct framer *framer = &records->framer;
    struct span rest;
    bool has_ended = framer_next_line(framer, &rest);
    rejects_add_piece(&records->rejects, has_ended ? rest : framer_take_piece(framer, SIZE_MAX));
    if (has_ended || flow_is_over(framer->flow)) {
        rejects_add(&records->rejects, span_of(""));
        records->is_skipping = false;
    }
    return !records->is_skipping;
}

enum records_status records_take_steps(struct records *records,
                                       bool (*step)(struct records *records)) {
    size_t count = 0;
    while (count < RECORDS_PER_CHUNK && records_have_room(records) &&
           (records->is_skipping ? skip_line(records) : step(records))) {
        count++;
    }
    if (count > 0) {
        return RECORDS_MORE;
    }
    if (!framer_is_full(&records->framer)) {
        return RECORDS_NEED_TEXT;
    }
    records_report(records, records->framer.line_count + 1, RECORD_TOO_LONG);
    records->is_skipping = true;
    return RECORDS_MORE;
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
    return form.data == url.data ? url : keep(records, form.data, form.size);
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
}

bool records_add(struct records *records, struct span text, uint64_t line, struct error *error) {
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
    struct span form = id.size > 0 ? id : normal_form(records, link);
    struct span key = form;
    if (date.size > 0) {
        XXH128_canonical_t digests[] = {digest_of(form), digest_of(date)};
        key = keep(records, digests, sizeof digests);
    }
    add_to_chunk(records, (struct record){url, key}, url, form, line);
    return key;
}
