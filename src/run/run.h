// The one pipeline behind filter, contains, insert and forget: read, classify, deliver, settle.
//
//     feeder.h ---> batch.h ---> engines.h --> sink.h: standard output, a command for each line,
//      reads         lines        verdicts             or one command's input
//
// A coprocess has requests for its batches and replies for its output. What all these ends share
// is in worker.h: waiting without losing the lease, settling, counting and leaving.
#pragma once

#include "filter/filter.h"
#include "input/reader.h"

// A line is counted once its fate is final, so after an early end the counts tell what was done.
struct counts {
    uint64_t new_count;
    uint64_t duplicate_count;
    uint64_t busy_count; // those of the duplicates that another process had only claimed
    uint64_t error_count;
    uint64_t blank_count;
    double progress; // from 0 to 1; negative if unknown
};

// Where the selected lines go. The last three need TASK_CLAIM.
enum destination {
    TO_NOWHERE,
    TO_OUTPUT,
    TO_EXEC,
    TO_PIPE,
    TO_COPROCESS,
};

#define NO_MAX_COUNT UINT64_MAX

struct run_options {
    enum task task;
    enum verdict selected; // VERDICT_NEW, or VERDICT_SEEN for every kind of duplicate
    enum destination destination;
    char *const *command; // for TO_EXEC and TO_PIPE
    unsigned job_count;
    uint64_t max_count;    // of selected lines
    bool is_temporary;     // the filter ends with the run
    int64_t idle_interval; // if not 0, the observer is called this often even when nothing happens
    struct reader_options input;
};

static inline char run_terminator(const struct run_options *options) {
    return options->input.null_terminated ? '\0' : '\n';
}

// The filter has been opened, and may be missing only for a task that does not write. Whatever
// ends the run, what was delivered is settled first, as far as the store allows.
bool run_stream(struct filter *filter, const struct run_options *options, struct counts *counts,
                struct error *error);
