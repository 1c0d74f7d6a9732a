// Everything that goes to standard error: messages, progress and counts.
#pragma once

#include "cli/options.h"

// The counts are read whenever they are shown. Returns how often report_tick() wants to be called
// while nothing happens, or 0.
int64_t report_begin(const struct options *options, const struct counts *counts);

void report_message(const char *format, ...) PRINTF_LIKE(1);

// These need no context, and work on any thread. Only the first problems show.
void report_notice(void *context, const char *message);
void report_problem(void *context, const char *message);
void report_hint(void *context, const char *message);

// Shows the progress if it is due, and the counts if a signal has asked for them.
void report_tick(void);

// Appends them as one line, without its end. In JSON, `more` is text for after the last member.
void format_counts(const struct counts *counts, bool is_json, const char *more,
                   struct buffer *line);

void report_closing_counts(void);

// These make users' text safe for where it goes. All leave a NUL after what they append.

// Control characters and bytes that are not UTF-8 become octal escapes.
void quote_for_terminal(struct buffer *into, const char *text);

// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
void quote_for_json(struct buffer *into, const char *text);

// One word for a shell, in quotes if it needs them.
void quote_for_shell(struct buffer *into, const char *text);
