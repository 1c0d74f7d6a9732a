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
    bool shares_terminal; // with commands, whose output must not be drawn over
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

// These make users' text safe for where it goes. All leave a NUL after what they append.

// Control characters and bytes that are not UTF-8 become octal escapes.
void quote_for_terminal(struct buffer *into, const char *text);

// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
void quote_for_json(struct buffer *into, const char *text);

// One word for a shell, in quotes if it needs them.
void quote_for_shell(struct buffer *into, const char *text);

// Whatever looks like the credentials in a URL becomes "***".
void quote_without_passwords(struct buffer *into, const char *text);
