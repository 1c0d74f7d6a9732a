// Makes records of the text in a framer: trims them, finds their keys, and counts, reports and
// sets aside those that have none.
#pragma once

#include "input/framer.h"
#include "input/heading.h"
#include "input/reader.h"
#include "input/rejects.h"
#include "input/rows.h"

struct records {
    const struct reader_options *options;
    struct framer *framer;
    struct rejects *rejects;
    struct key_maker *key_maker;
    struct buffer message;

    const char *file_name;
    bool is_skipping; // the rest of a record that is too long

    // For --column.
    bool seeks_heading;
    struct heading heading;
    struct rows rows;
    bool has_delivered;
    struct buffer header; // of the file that gave the first record
};

enum records_status {
    RECORDS_MORE,      // the text at hand may hold more
    RECORDS_NEED_TEXT, // it holds no more, and no record was added to the chunk
    RECORDS_GAVE_UP,   // the rest of the file is of no use; this has been reported
};

void records_init(struct records *records, const struct reader_options *options,
                  struct framer *framer, struct rejects *rejects);
void records_free(struct records *records);

// Gets ready for the start of a file.
void records_restart(struct records *records, const char *file_name);

// Fills a chunk that has no records yet.
enum records_status records_take(struct records *records, struct chunk *chunk);

// From where the framer must keep its text.
struct place records_kept(const struct records *records);

// Counts and reports an error of the file as a whole.
void records_report_file(struct records *records, struct chunk *chunk, const char *cause);
