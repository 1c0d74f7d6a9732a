// The one pipeline behind filter, contains, insert and forget: read, judge, print, settle.
#pragma once

#include "filter/filter.h"
#include "input/reader.h"

// A line is counted once its fate is final, so after an early end the counts tell what was done.
struct counts {
    uint64_t new_count;
    uint64_t duplicate_count;
    uint64_t error_count;
    uint64_t blank_count;
    double progress; // from 0 to 1; negative if unknown
};

struct run_options {
    enum task task;
    bool prints;
    enum verdict printed_verdict; // VERDICT_NEW for TASK_CLAIM
    struct reader_options input;
};

// Whatever ends it, what was printed is settled first, as far as the store allows.
bool run_stream(struct filter *filter, const struct run_options *options, struct counts *counts,
                struct error *error);
