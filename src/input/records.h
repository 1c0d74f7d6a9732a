// Where the records of one text go, whatever its format. This makes their keys, as key.h says, and
// counts, reports and sets aside those that have none.
#pragma once

#include "input/framer.h"
#include "input/rejects.h"
#include "key/normal.h"
#include "key/text.h"

#define RECORD_TOO_LONG "the record is longer than 32 MiB"
#define HOLDS_NUL                                                                                  \
    "holds a NUL byte, as does UTF-16 without a BOM, a list for -z, or a binary or damaged file"

struct records;

enum step {
    STEP_TAKEN,
    STEP_NEEDS_TEXT, // no whole line is at hand
    STEP_DECLINED,   // the next record needs more than its line; nothing has changed
};

// Takes records that are whole lines at hand, while the chunk has room. It never reads on.
typedef enum step line_taker(struct records *records);

struct record_format {
    // Reads a text to its end, or until it has reported that the rest is of no use.
    void (*read)(struct records *records);
    // Finds what the selector with this index names. The value is a part of the record, or is
    // unescaped at records_scratch(). A failure gives only the cause.
    bool (*find)(struct records *records, size_t index, struct span record, struct span *value,
                 struct error *error);
    size_t memory; // the most that its parser holds
    bool copies;   // a value into the scratch space
};

struct records {
    const struct reader_options *options;
    struct intake intake;
    size_t value_count; // that the format finds in each record; 0 if that is compared whole
    struct normalizer normalizer;
    struct rejects rejects;
    bool has_given_record;
    struct buffer header; // of the table that gave the first record
    char header_delimiter;
    int64_t total_size; // of all files; -1 unless all are regular
    uint64_t done_size; // of the files before this one

    struct buffer given_hints;
    bool has_normalized;
    bool has_met_scheme;

    // The present text.
    const char *file_name;
    const struct record_format *format;
    void *state; // the format's
    struct framer framer;
    line_taker *resting_taker; // during a pause between lines of a file; or else NULL
    size_t memory;

    struct chunk *chunk;
    struct buffer kept; // what the chunk needs that is not in the text; it must not move
    bool chooses_sites;
    struct span urls[RECORDS_PER_CHUNK]; // of the last records, whose sites are still to be checked
    size_t url_count;
};

// For the reader

void records_init(struct records *records, const struct reader_options *options,
                  struct chunk *chunk);
void records_free(struct records *records);
void records_read(struct records *records, const struct record_format *format, struct stream *text,
                  const char *name);
bool records_take_arrived(struct records *records);

// For the formats: reading. Each of these may wait, and move the text.

// As stream_refill().
bool records_read_on(struct records *records);

// The byte this far from the start, or -1 if there is none.
int records_peek(struct records *records, size_t distance);

// False if the text is over, or the line too long.
bool records_read_line(struct records *records, struct span *line);

// Passes over the rest of a line, of any length, which goes to the rejects.
void records_skip_line(struct records *records);

// Has the lines taken as they come. True if the taker has declined one, and false at the end.
bool records_take_lines(struct records *records, line_taker *take);

// For the formats: giving

// A chunk takes no further record once this much is kept for it.
#define RECORDS_KEPT_LIMIT (64 * KIB)

static inline bool records_have_room(const struct records *records) {
    return records->chunk->count + records->chunk->error_count < RECORDS_PER_CHUNK &&
           records->kept.size < RECORDS_KEPT_LIMIT;
}

// Delivers the chunk if it has no room.
void records_make_room(struct records *records);

// What a line is without its blanks, where those do not count. A blank `delimiter` stays.
struct span records_trim(const struct records *records, struct span line, char delimiter);

// Whether a record must be searched for a NUL.
static inline bool records_fear_nul(const struct records *records) {
    return records->framer.text->has_nul && records->framer.ending == ENDS_IN_CR_OR_LF;
}

// Room for as many bytes as a record has.
static inline char *records_scratch(const struct records *records) {
    return records->kept.data + records->kept.size;
}

// Adds a record, unless it has no key. Then it gives the cause, and reports nothing.
bool records_add(struct records *records, struct span text, uint64_t line, struct error *error);

// Adds a copy of a feed's entry, which is printed as `url`, and returns its key. That is made of
// its id as it is, or else of its link in normal form; and of its date, unless that is empty.
struct span records_add_entry(struct records *records, struct span url, struct span link,
                              struct span id, struct span date, uint64_t line);

// Counts and reports an error. Line 0 is the file as a whole.
void records_report(struct records *records, uint64_t line, const char *cause);

// Also sets the text aside.
void records_reject(struct records *records, struct span text, uint64_t line, const char *cause);

// Gives one of hints.h, or NULL, unless it has been given.
void records_hint(struct records *records, const char *advice);
