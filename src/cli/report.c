#include "cli/report.h"

#include "base/signals.h"

#define LIBBSD_NETBSD_VIS // either would do, but the header warns unless one is chosen
#include <bsd/vis.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

// With C1, and the marks that make a terminal reorder text.
static bool is_control(uint32_t point) {
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

void quote_for_terminal(struct buffer *into, const char *text) {
    for (struct span rest = span_of(text); rest.size > 0;) {
        uint32_t point;
        size_t size = utf8_decode(rest, &point);
        if (size > 0 && !is_control(point)) {
            buffer_append(into, rest.data, size);
        } else {
            char escape[8];
            vis(escape, (unsigned char)rest.data[0], VIS_OCTAL | VIS_WHITE, 0);
            buffer_printf(into, "%s", escape);
            size = 1;
        }
        rest = span_after(rest, size);
    }
    *buffer_reserve(into, 1) = '\0';
}

void quote_for_json(struct buffer *into, const char *text) {
    buffer_printf(into, "\"");
    for (struct span rest = span_of(text); rest.size > 0;) {
        uint32_t point;
        size_t size = utf8_decode(rest, &point);
        if (size == 0 || is_control(point)) {
            buffer_printf(into, "\\u%04x", size ? point : 0xfffd);
        } else {
            buffer_printf(into, "%s%.*s", point == '"' || point == '\\' ? "\\" : "", (int)size,
                          rest.data);
        }
        rest = span_after(rest, size ? size : 1);
    }
    buffer_printf(into, "\"");
}

void quote_for_shell(struct buffer *into, const char *text) {
    bool is_plain = true;
    for (const char *at = text; *at; at++) {
        is_plain &= isalnum((unsigned char)*at) || strchr("%+,-./:@_", *at);
    }
    buffer_printf(into, "%s", is_plain ? "" : "'");
    for (; *text; text++) {
        buffer_printf(into, *text == '\'' ? "'\\'%c" : "%c", *text);
    }
    buffer_printf(into, "%s", is_plain ? "" : "'");
}

// The size of what leads up to a secret at `text`, or 0. People leave even a slash unescaped in the
// password of a Redis address.
static size_t lead_size(const char *text, const char **secret_end) {
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyz+");
    if (size > 0 && strncmp(text + size, "://", 3) == 0) {
        struct span scheme = {text, size};
        bool is_redis = span_starts_with(scheme, "redis") || span_starts_with(scheme, "valkey") ||
                        span_starts_with(scheme, "unix");
        size += 3;
        *secret_end = memrchr(text + size, '@', strcspn(text + size, is_redis ? "" : "/?# "));
        return *secret_end ? size : 0;
    }
    size = strlen("password=");
    *secret_end = text + strcspn(text, "& ");
    return strncmp(text, "password=", size) == 0 ? size : 0;
}

// Whatever looks like the credentials in a URL becomes "***".
static void quote_without_passwords(struct buffer *into, const char *text) {
    while (*text) {
        const char *secret_end;
        size_t size = lead_size(text, &secret_end);
        buffer_printf(into, "%.*s%s", size ? (int)size : 1, text, size ? "***" : "");
        text = size ? secret_end : text + 1;
    }
    *buffer_reserve(into, 1) = '\0';
}

#define SHOWN_PROBLEMS 10
#define FIRST_PROGRESS SECOND
#define PROGRESS_INTERVAL (250 * MILLISECOND)
#define SHARED_PROGRESS_INTERVAL (5 * SECOND) // each is a line of its own
#define CLEAR_LINE "\r\033[K"

static struct {
    const struct counts *counts;
    enum stats_form form;
    bool shares_terminal; // with commands, whose output must not be drawn over
    bool is_piping;       // so that open lines have had their turn
    int64_t started;
    int64_t first_shown_at; // the progress
    double first_share;
    int64_t next_progress;  // 0 if none is shown
    bool is_progress_shown; // guarded by the lock of stderr
    atomic_uint problem_count;
} report;

int64_t report_begin(const struct options *options, const struct counts *counts) {
    enum destination destination = options->run.destination;
    report.counts = counts;
    report.form = options->is_quiet ? STATS_NONE : options->stats;
    report.shares_terminal = options->run.command != NULL;
    report.is_piping = destination == TO_PIPE;
    report.started = clock_steady();
    bool prints = destination == TO_OUTPUT || destination == TO_EXPLANATION;
    if (!is_stream_verb(options->verb) || options->is_quiet || destination == TO_COPROCESS ||
        !isatty(STDERR_FILENO) || (prints && isatty(STDOUT_FILENO))) {
        return 0;
    }
    report.next_progress = report.started + FIRST_PROGRESS;
    return PROGRESS_INTERVAL;
}

// One write, so that the lines of workers that share standard error do not mix.
static void show(struct span text, bool is_progress) {
    struct buffer line = {0};
    flockfile(stderr);
    buffer_printf(&line, "%s%.*s%s", report.is_progress_shown ? CLEAR_LINE : "", (int)text.size,
                  text.data, is_progress || text.size == 0 ? "" : "\n");
    write_all(STDERR_FILENO, line.data, line.size);
    report.is_progress_shown = is_progress;
    funlockfile(stderr);
    buffer_free(&line);
}

void report_notice(void *context, const char *message) {
    (void)context;
    // Messages repeat arguments, and an address may have been given in the wrong place.
    struct buffer harmless = {0};
    quote_without_passwords(&harmless, message);
    struct buffer line = {0};
    buffer_printf(&line, "bfdedup: ");
    quote_for_terminal(&line, harmless.data);
    show(buffer_span(&line), false);
    buffer_free(&harmless);
    buffer_free(&line);
}

void report_message(const char *format, ...) {
    char message[2 * sizeof(struct error)];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    report_notice(NULL, message);
}

void report_problem(void *context, const char *message) {
    if (report.problem_count <= SHOWN_PROBLEMS) {
        bool is_shown = report.problem_count++ < SHOWN_PROBLEMS;
        report_notice(context, is_shown ? message : "further errors are counted, but not shown");
    }
}

void report_hint(void *context, const char *message) {
    (void)context;
    report_message("hint: %s", message);
}

static uint64_t read_count(const struct counts *counts) {
    return counts->new_count + counts->duplicate_count + counts->error_count + counts->blank_count +
           counts->skipped_count;
}

void format_counts(const struct counts *counts, bool is_json, const char *more,
                   struct buffer *line) {
    if (is_json) {
        buffer_printf(
            line,
            "{\"read\":%" PRIu64 ",\"new\":%" PRIu64 ",\"duplicate\":%" PRIu64 ",\"error\":%" PRIu64
            ",\"blank\":%" PRIu64 ",\"skipped\":%" PRIu64 ",\"busy\":%" PRIu64 "%s}",
            read_count(counts), counts->new_count, counts->duplicate_count, counts->error_count,
            counts->blank_count, counts->skipped_count, counts->busy_count, more);
        return;
    }
    buffer_printf(
        line, "bfdedup: %" PRIu64 " read, %" PRIu64 " new, %" PRIu64 " duplicate, %" PRIu64 " %s",
        read_count(counts), counts->new_count, counts->duplicate_count, counts->error_count,
        counts->error_count == 1 ? "error" : "errors");
    if (counts->blank_count > 0) {
        buffer_printf(line, ", %" PRIu64 " blank", counts->blank_count);
    }
    if (counts->skipped_count > 0) {
        buffer_printf(line, ", %" PRIu64 " skipped", counts->skipped_count);
    }
}

static void show_counts(void) {
    struct buffer line = {0};
    format_counts(report.counts, report.form == STATS_JSON, "", &line);
    show(buffer_span(&line), false);
    buffer_free(&line);
}

// The input can be read far ahead of the work.
static double share_done(const struct counts *counts) {
    uint64_t done = read_count(counts) + (report.is_piping ? counts->open_count : 0);
    return counts->taken_share * (double)MIN(done, counts->taken_count) /
           (double)counts->taken_count;
}

// A run that goes on from an earlier one races through the lines that are seen, so the pace of its
// first second counts only until there is another.
static void format_time_left(double share, int64_t now, struct buffer *line) {
    if (!report.first_shown_at) {
        report.first_shown_at = now;
        report.first_share = share;
    }
    if (share <= 0) {
        return;
    }
    double whole_time = share > report.first_share
                            ? (double)(now - report.first_shown_at) / (share - report.first_share)
                            : (double)(now - report.started) / share;
    long long left = llround(whole_time * (1 - share) / SECOND);
    buffer_printf(line, ", %lld:%02lld:%02lld left", left / 3600, left / 60 % 60, left % 60);
}

static void show_progress(int64_t now) {
    struct buffer line = {0};
    format_counts(report.counts, false, "", &line);
    double rate = (double)read_count(report.counts) * SECOND / (double)(now - report.started);
    buffer_printf(&line, ", %.*f/s", report.shares_terminal && rate < 10, rate);
    if (report.shares_terminal) {
        buffer_printf(&line, ", %" PRIu64 " under way", report.counts->open_count);
    }
    if (report.counts->taken_share >= 0 && report.counts->taken_count > 0) {
        double share = share_done(report.counts);
        buffer_printf(&line, ", %d%%", (int)(100 * share));
        format_time_left(share, now, &line);
    }
    // A line that wraps cannot be drawn over; its end matters most.
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    size_t shown = window.ws_col > 1 ? MIN(line.size, window.ws_col - 1U) : line.size;
    show(span_after(buffer_span(&line), line.size - shown), !report.shares_terminal);
    buffer_free(&line);
}

void report_tick(void) {
    if (signals_take_query()) {
        show_counts();
    }
    int64_t now = report.next_progress ? clock_steady() : 0;
    if (now > report.next_progress) {
        report.next_progress =
            now + (report.shares_terminal ? SHARED_PROGRESS_INTERVAL : PROGRESS_INTERVAL);
        pid_t foreground = tcgetpgrp(STDERR_FILENO);
        if (foreground < 0 || foreground == getpgrp()) {
            show_progress(now);
        }
    }
}

void report_closing_counts(void) {
    if (report.form == STATS_NONE) {
        show(span_of(""), false);
    } else {
        show_counts();
    }
}
