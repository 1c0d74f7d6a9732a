// What a run is asked to do, and the counts of what it has done.
#pragma once

#include "engine/work.h"
#include "input/reader.h"

// A line is counted once its fate is final, so after an early end the counts tell what was done.
struct counts {
    uint64_t new_count;
    uint64_t duplicate_count;
    uint64_t busy_count; // those of the duplicates that another process had only claimed
    uint64_t error_count;
    uint64_t blank_count;
    uint64_t skipped_count; // for their sites
    uint64_t open_count;    // claims of commands or of a coprocess, in no other count yet

    // How far the input has been read: in records, counted above or not, and from 0 to 1.
    uint64_t taken_count;
    double taken_share; // negative if unknown
};

// Where the selected lines go. The last three need TASK_CLAIM.
enum destination {
    TO_NOWHERE,
    TO_OUTPUT,
    TO_EXPLANATION, // standard output gets every line, after its verdict
    TO_EXEC,
    TO_PIPE,
    TO_COPROCESS,
};

#define NO_MAX_COUNT UINT64_MAX
#define MAX_JOBS 512

struct run_options {
    enum task task;
    enum verdict selected; // VERDICT_NEW, or VERDICT_SEEN for every kind of duplicate
    enum destination destination;
    char *const *command; // for TO_EXEC and TO_PIPE
    unsigned job_count;
    int64_t job_delay;       // from the start of one to that of the next
    unsigned site_job_count; // as those two, for each site; 0 for no limit
    int64_t site_delay;
    uint64_t max_count;    // of selected lines
    size_t memory;         // the most that the process may use
    bool is_temporary;     // the filter ends with the run
    int64_t idle_interval; // if not 0, the observer is called this often even when nothing happens
    struct reader_options input;
};

static inline char run_terminator(const struct run_options *options) {
    return options->input.null_terminated ? '\0' : '\n';
}
