// Everything that goes to standard error: messages, progress and counts.
#pragma once

#include "cli/options.h"
#include "run/run.h"

#include <stdatomic.h>

struct report {
    enum stats_form form;
    bool shows_progress;
    struct counts counts;

    int64_t started;
    int64_t next_progress;
    bool is_progress_shown; // guarded by the lock of stderr
    atomic_uint problem_count;
};

void report_begin(struct report *report, const struct options *options);

void report_message(struct report *report, const char *format, ...) PRINTF_LIKE(2);

// For struct observer and struct reader_options, with the report as their context.
void report_notice(void *context, const char *message);
void report_tick(void *context);
void report_problem(void *context, const char *message);

void report_closing_counts(struct report *report);
