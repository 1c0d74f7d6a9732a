// Everything that goes to standard error: messages, progress and counts.
#pragma once

#include "base/clock.h"
#include "cli/options.h"
#include "run/run.h"

#include <stdatomic.h>

#define PROGRESS_INTERVAL (250 * MILLISECOND)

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

// These take the report as their context, and work on any thread. Only the first problems show.
void report_notice(void *context, const char *message);
void report_problem(void *context, const char *message);
void report_hint(void *context, const char *message);

// Shows the progress if it is due, and the counts if a signal has asked for them.
void report_tick(struct report *report);

// Appends them as one line, without its end.
void format_counts(const struct counts *counts, bool is_json, struct buffer *line);

void report_closing_counts(struct report *report);
