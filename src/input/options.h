// What a reader is asked for, and what it gives.
#pragma once

#include "input/key.h"
#include "key/site_choice.h"

#define RECORD_MAX_SIZE (32 * MIB)

// A reader of ordinary lines, plain or in gzip, stays within this. A long record adds twice its
// size, rounded up to a power of two; unpacking adds its windows, up to 128 MiB; a table or a feed
// adds what its parser holds. All of it is given back at the end of its file or member.
#define READER_BASE_MEMORY (4 * MIB)

struct record {
    struct span text; // what is printed, without a terminator
    struct span key;  // what is compared; never empty
};

// What a command needs to be run for a record, and to be reported as "file:line: cause".
struct origin {
    struct span url;       // the first compared value as it came: unescaped, but not normalized
    const char *file_name; // valid until reader_close()
    uint64_t line;         // where the record starts, from 1
};

#define RECORDS_PER_CHUNK 1024

struct chunk {
    struct record records[RECORDS_PER_CHUNK];
    struct origin origins[RECORDS_PER_CHUNK]; // of those records, only if `wants_origins`
    size_t count;
    uint64_t blank_count;
    uint64_t skipped_count; // records of other sites
    uint64_t error_count;   // records and files

    // The row to print before the first record, without a terminator; empty if there is none. It is
    // fixed once a record has been delivered, and valid until reader_close().
    struct span header;
    double progress; // the share of the files' bytes behind it; negative unless all are regular
};

static inline void chunk_clear(struct chunk *chunk) {
    chunk->count = chunk->blank_count = chunk->skipped_count = chunk->error_count = 0;
}

// What stands for a record in the output.
enum record_text {
    TEXT_WHOLE,
    TEXT_URL,         // -o: its URL as it came
    TEXT_NORMAL_FORM, // explain: its URL as it is compared
};

struct reader_options {
    const char *const *paths; // "-" is standard input
    size_t path_count;
    const char *const *literals; // if any: records given as arguments, read instead of files
    size_t literal_count;

    bool null_terminated; // -z
    bool raw;             // --raw
    bool wants_origins;   // at some cost in speed
    bool prints_table;    // all rows go under one header, and so must have its columns
    enum record_text text;
    struct key_options key;
    const struct site_choice *sites; // sealed; NULL for all
    const char *rejects_path;        // --rejects, or NULL
    int rejects_fd;                  // that file, opened by the caller

    void *context;
    // One call for each error, as "file:line: cause" or "file: cause".
    void (*report)(void *context, const char *message);
    // Advice on the options, as "file: advice" or "advice", each once at most. May be NULL.
    void (*hint)(void *context, const char *message);
    // The chunk may be empty, and its spans last until the call returns. False stops the reader.
    bool (*take)(void *context, struct chunk *chunk);
    // Called after each bounded step of work, with -1; and with a file that must become readable,
    // again and again until it has. `memory` is the most that the reader will have held by the
    // next call, or 0 within its base. False stops the reader.
    bool (*pause)(void *context, int fd, size_t memory);
};
