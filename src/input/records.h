// Where the records of one text go, whatever its format: this finds their keys, and counts, reports
// and sets aside those that have none.
#pragma once

#include "input/framer.h"
#include "input/reader.h"
#include "input/rejects.h"
#include "key/text.h"

#define RECORD_TOO_LONG "the record is longer than 32 MiB"

struct records {
    const struct reader_options *options;
    struct framer framer;
    struct rejects rejects;
    struct key_maker *key_maker;
    struct buffer message;
    struct buffer header; // of the CSV file that gave the first record
    bool has_given_record;
    bool has_named_document; // in a hint, since none is repeated
    bool has_named_id;
    bool has_checked_schemes;

    struct chunk *chunk;
    const char *file_name;
    bool is_transcoded; // the text was UTF-16 or UTF-32
    bool is_skipping;   // the rest of a line
};

enum records_status {
    RECORDS_MORE,      // the text at hand may hold more
    RECORDS_NEED_TEXT, // it holds no more, and no record was added to the chunk
    RECORDS_GAVE_UP,   // the rest of the text is of no use; this has been reported
};

// A way to cut the framer's text into records. It has a state for each text.
struct record_format {
    void *(*open)(struct records *records);
    // Fills a chunk that has no records yet.
    enum records_status (*take)(struct records *records, void *state);
    // The most that its state holds while the framer's text has this capacity. May be NULL.
    size_t (*memory)(size_t text_capacity);
    void (*close)(void *state);
};

extern const struct record_format LINE_FORMAT;
extern const struct record_format CSV_FORMAT;
extern const struct record_format JSON_FORMAT;
extern const struct record_format SITEMAP_FORMAT;

void records_init(struct records *records, const struct reader_options *options);
void records_free(struct records *records);

// What a line is without its blanks, where those do not count. A blank `delimiter` stays.
struct span records_trim(const struct records *records, struct span line, char delimiter);

// Whether another record may be added to the chunk.
static inline bool records_have_room(const struct records *records) {
    return records->chunk->count < RECORDS_PER_CHUNK && key_maker_has_room(records->key_maker);
}

// Adds a record whose key was the last to be made.
static inline void records_add_keyed(struct records *records, struct record record, uint64_t line) {
    struct chunk *chunk = records->chunk;
    if (records->options->wants_origins) {
        chunk->origins[chunk->count] =
            (struct origin){key_maker_url(records->key_maker), records->file_name, line};
    }
    if (records->options->text != TEXT_WHOLE) {
        bool wants_url = records->options->text == TEXT_URL;
        record.text = (wants_url ? key_maker_url : key_maker_normal_form)(records->key_maker);
    }
    chunk->records[chunk->count++] = record;
}

// Adds a record, unless it has no key. Then it gives the cause, and reports nothing.
static inline bool records_add(struct records *records, struct span text, uint64_t line,
                               struct error *error) {
    struct record record = {.text = text};
    if (!key_make(records->key_maker, text, &record.key, error)) {
        return false;
    }
    char terminator = records->options->null_terminated ? '\0' : '\n';
    if (records->options->text != TEXT_WHOLE &&
        span_has(key_maker_url(records->key_maker), terminator)) {
        return fail(error, "the URL holds a %s, and would be printed as two",
                    terminator ? "line feed" : "NUL");
    }
    records_add_keyed(records, record, line);
    return true;
}

// Counts and reports an error. Line 0 is the file as a whole.
void records_report(struct records *records, uint64_t line, const char *cause);

// Gives advice on the present file.
void records_hint(struct records *records, const char *advice);

// Also sets the text aside.
void records_reject(struct records *records, struct span text, uint64_t line, const char *cause);

// For a format that has found no record in the text that is kept. If that is all that the framer
// can hold, it reports the line as too long and sets `is_skipping`.
enum records_status records_await_line(struct records *records);

// While `is_skipping`, this takes the place of the format.
enum records_status records_skip_line(struct records *records);

// Gives advice that is about no one file.
void records_advise(const struct records *records, const char *advice);

// Gives a hint if the framer holds the start of a document that the options do not fit.
void records_check_document(struct records *records);

// At the end of the input, gives a hint if URLs were normalized in vain.
void records_check_schemes(struct records *records);
