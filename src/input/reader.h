// Turns a list of files into records, each with the text that is compared. This is the only
// header of src/input that src/run and src/cli include. One thread uses a reader at a time.
#pragma once

#include "input/key.h"
#include "key/site_choice.h"

#define RECORD_MAX_SIZE (32 * MIB)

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
    bool wants_origins;   // fills chunk.origins, at some cost in speed
    enum record_text text;
    struct key_options key;
    const struct site_choice *sites; // sealed; NULL for all
    const char *rejects_path;        // --rejects, or NULL
    int rejects_fd;                  // that file, opened by the caller

    void *context;
    // One call for each error, as "file:line: cause" or "file: cause".
    void (*report)(void *context, const char *message);
    // Advice on the options, as "file: advice" or "advice". It is no error, and each kind is given
    // once at most. May be NULL.
    void (*hint)(void *context, const char *message);
};

// A reader of ordinary lines, plain or in gzip, stays within READER_BASE_MEMORY. These add to it,
// and are given back at the end of their file or member. All together are less than 232 MiB.
//
//   a long record                      its size rounded up to a power of two, 32 MiB at most
//     with --json or --column          as much again, which is touched only by an escaped value
//     when normalizing                 11 bytes for each of its first MiB
//   headers, with --column             8 MiB
//   each level of packing              1 MiB; 8 levels, and one for UTF-16
//   their windows and dictionaries     128 MiB together, which is what `zstd --long=27` takes
//   libarchive, which stays loaded     8 MiB
//   members' names, kept for origins   2 MiB
//
// A feed has no long records, and takes about 25 MiB for its parser instead.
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

// Spans stay valid until the next reader_next().
struct chunk {
    struct record records[RECORDS_PER_CHUNK];
    struct origin origins[RECORDS_PER_CHUNK]; // of those records, only if `wants_origins`
    size_t count;
    uint64_t blank_count;   // since the chunk before
    uint64_t skipped_count; // records of other sites, likewise
    uint64_t error_count;   // records and files, reported since the chunk before

    // The row to print before the first record, without a terminator; empty if there is none. It is
    // fixed once a record has been delivered, and valid until reader_close().
    struct span header;
    double progress; // from 0 to 1; negative unless all files are regular
    size_t memory;   // the most that the reader holds, told before it does; 0 within its base
    int fd;          // to poll after READER_IDLE
};

enum reader_status {
    READER_MORE,   // call again; the chunk may be empty
    READER_IDLE,   // all that has arrived is delivered: poll the chunk's fd, then call again
    READER_END,    // every file is done
    READER_FAILED, // the run cannot go on
};

struct reader;

// The key options have passed key_options_check().
// The options are copied, but not what they point to. With no path and no literal, it reads "-".
struct reader *reader_open(const struct reader_options *options);
void reader_close(struct reader *reader);

// Fills the chunk, whatever the status. It never waits for input, and does a bounded amount of
// work, so the caller can keep deadlines and stop at any time.
enum reader_status reader_next(struct reader *reader, struct chunk *chunk, struct error *error);
