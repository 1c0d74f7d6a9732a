#include "input/records.h"

#include <inttypes.h>
#include <stdlib.h>

static enum line_ending ending_for(const struct reader_options *options) {
    if (options->null_terminated) {
        return ENDS_IN_NUL;
    }
    return options->raw ? ENDS_IN_LF : ENDS_IN_CR_OR_LF;
}

void records_init(struct records *records, const struct reader_options *options) {
    *records = (struct records){
        .options = options,
        .framer.ending = ending_for(options),
        .key_maker = key_maker_new(&options->key, options->raw),
    };
    framer_restart(&records->framer);
    rejects_init(&records->rejects, options->rejects_path, options->rejects_fd,
                 options->null_terminated ? '\0' : '\n');
}

void records_free(struct records *records) {
    rejects_finish(&records->rejects);
    free(records->framer.text.data);
    key_maker_free(records->key_maker);
    buffer_free(&records->message);
    buffer_free(&records->header);
}

struct span records_trim(const struct records *records, struct span line, char delimiter) {
    if (records->framer.ending != ENDS_IN_CR_OR_LF) {
        return line;
    }
    struct span trimmed = trim(line);
    bool may_have_lost_delimiter = is_blank(delimiter) && trimmed.size < line.size;
    return may_have_lost_delimiter && trimmed.size > 0 ? trim_except(line, delimiter) : trimmed;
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

void records_advise(const struct records *records, const char *advice) {
    if (records->options->hint) {
        records->options->hint(records->options->context, advice);
    }
}

void records_hint(struct records *records, const char *advice) {
    records->message.size = 0;
    buffer_printf(&records->message, "%s: %s", records->file_name, advice);
    records_advise(records, records->message.data);
}

void records_reject(struct records *records, struct span text, uint64_t line, const char *cause) {
    records_report(records, line, cause);
    rejects_add(&records->rejects, text);
}

enum records_status records_await_line(struct records *records) {
    if (!framer_is_full(&records->framer)) {
        return RECORDS_NEED_TEXT;
    }
    records_report(records, records->framer.line_count + 1, RECORD_TOO_LONG);
    records->is_skipping = true;
    return RECORDS_MORE;
}

enum records_status records_skip_line(struct records *records) {
    struct framer *framer = &records->framer;
    struct span rest = span_of("");
    if (framer_split(framer, &rest, 1) == 0) {
        rejects_add_piece(&records->rejects, framer_take_piece(framer, SIZE_MAX));
        if (!flow_is_over(framer->flow)) {
            return RECORDS_NEED_TEXT;
        }
    }
    rejects_add(&records->rejects, rest);
    records->is_skipping = false;
    return RECORDS_MORE;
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

void records_check_schemes(struct records *records) {
    if (!records->has_checked_schemes && key_maker_lacks_bare_rule(records->key_maker)) {
        records_advise(
            records,
            "no URL has a scheme such as https://, so none was normalized; the rule bare does "
            "that, in a filter made with --normalize=default,bare");
    }
    records->has_checked_schemes = true;
}

// Each line is a record.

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
    return count > 0 ? RECORDS_MORE : records_await_line(records);
}

const struct record_format LINE_FORMAT = {.take = take_lines};
