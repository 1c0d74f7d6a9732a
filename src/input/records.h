// Where the records of one text go, whatever its format. This makes their keys, as input/key.h
// says, and counts, reports and sets aside those that have none.
#pragma once

#include "input/framer.h"
#include "input/reader.h"
#include "input/rejects.h"
#include "key/normal.h"
#include "key/text.h"

#define RECORD_TOO_LONG "the record is longer than 32 MiB"

// A chunk takes no further record once this much is kept for it.
#define RECORDS_KEPT_LIMIT (64 * KIB)

struct records {
    const struct reader_options *options;
    const struct record_format *format;
    size_t value_count; // that the format finds in each record; 0 if that is compared whole
    struct normalizer normalizer;
    struct framer framer;
    struct rejects rejects;
    struct buffer header; // of the CSV file that gave the first record
    bool has_given_record;

    // For the hints, none of which is repeated.
    bool has_named_document;
    bool has_named_id;
    bool has_normalized;
    bool has_met_scheme;

    // The present text.
    const char *file_name;
    void *state;        // the format's
    bool is_transcoded; // it was UTF-16 or UTF-32
    bool is_skipping;   // the rest of a line, which goes to the rejects

    struct chunk *chunk;
    bool chooses_sites;
    struct span urls[RECORDS_PER_CHUNK]; // of the last records, whose sites are still to be checked
    size_t url_count;
    struct buffer kept; // what the chunk needs that is not in the text; it must not move
};

enum records_status {
    RECORDS_MORE,      // the text at hand may hold more
    RECORDS_NEED_TEXT, // it holds no more, and no record was added to the chunk
    RECORDS_GAVE_UP,   // the rest of the text is of no use; this has been reported
};

// A way to cut the framer's text into records. It may lack any function but `take`.
struct record_format {
    void *(*open)(struct records *records); // makes the state for one text
    // Fills a chunk that has no records yet.
    enum records_status (*take)(struct records *records);
    size_t memory; // the most that its state holds
    void (*close)(void *state);
    // Finds what the selector with this index names. The value is a part of the record, or is
    // unescaped at records_scratch(). A failure gives only the cause.
    bool (*find)(struct records *records, size_t index, struct span record, struct span *value,
                 struct error *error);
};

extern const struct record_format LINE_FORMAT;
extern const struct record_format CSV_FORMAT;
extern const struct record_format JSON_FORMAT;
extern const struct record_format SITEMAP_FORMAT;

// For the reader

void records_init(struct records *records, const struct reader_options *options);
void records_free(struct records *records);

// The most that is held here while the framer's text has this capacity.
size_t records_memory(const struct records *records, size_t text_capacity);

// Has the format fill the chunk. This ends the life of the chunk before.
enum records_status records_take(struct records *records);

// Gives a hint if the framer holds the start of a document that the options do not fit.
void records_check_document(struct records *records);

// For the formats

// A `take` that repeats a step while the chunk has room, which it has for one record at least. The
// step is false if it needs more text. If the framer can hold no more, the line is too long.
enum records_status records_take_steps(struct records *records,
                                       bool (*step)(struct records *records));

// What a line is without its blanks, where those do not count. A blank `delimiter` stays.
struct span records_trim(const struct records *records, struct span line, char delimiter);

static inline bool records_have_room(const struct records *records) {
    return records->chunk->count < RECORDS_PER_CHUNK && records->kept.size < RECORDS_KEPT_LIMIT;
}

// Room for as many bytes as a record has.
static inline char *records_scratch(const struct records *records) {
    return records->kept.data + records->kept.size;
}

// Adds a record, unless it has no key. Then it gives the cause, and reports nothing.
bool records_add(struct records *records, struct span text, uint64_t line, struct error *error);

// Adds a feed's entry, which is printed as `url`, and returns its key. That is made of its id as it
// is, or else of its link in normal form; and of its date, unless that is empty.
struct span records_add_entry(struct records *records, struct span url, struct span link,
                              struct span id, struct span date, uint64_t line);

// Counts and reports an error. Line 0 is the file as a whole.
void records_report(struct records *records, uint64_t line, const char *cause);

// Also sets the text aside.
void records_reject(struct records *records, struct span text, uint64_t line, const char *cause);

// These give advice: on the present file, and on no one file.
void records_hint(struct records *records, const char *advice);
void records_advise(const struct records *records, const char *advice);
