#include "cli/commands.h"

#include "cli/clashes.h"
#include "cli/stats_file.h"
#include "run/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

// It stays open until the process ends. Without blocking, a signal can end a write to a full pipe.
static bool open_rejects(struct reader_options *input, struct error *error) {
    if (!input->rejects_path) {
        return true;
    }
    input->rejects_fd =
        open(input->rejects_path, O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
    return (input->rejects_fd >= 0 &&
            fcntl(input->rejects_fd, F_SETFL, O_APPEND | O_NONBLOCK) == 0) ||
           fail_errno(error, "cannot open the rejects file %s", input->rejects_path);
}

static bool start_rejects(const struct run_options *run, struct error *error) {
    const struct reader_options *input = &run->input;
    return !input->rejects_path || end_half_line(input->rejects_fd, run_terminator(run)) ||
           fail_errno(error, "cannot write the rejects file %s", input->rejects_path);
}

static void warn_of_file_names(struct session *session) {
    const struct reader_options *input = &session->options.input;
    for (size_t i = 0; i < input->literal_count; i++) {
        if (access(input->literals[i], F_OK) == 0) {
            report_message(&session->report,
                           "warning: '%s' is taken as a URL; to read that file, use -i FILE",
                           input->literals[i]);
        }
    }
}

static enum destination destination_of(const struct options *options) {
    if (options->verb != VERB_FILTER) {
        return options->verb == VERB_CONTAINS && !options->is_quiet ? TO_OUTPUT : TO_NOWHERE;
    }
    if (options->command_mode != COMMAND_NONE) {
        return options->command_mode == COMMAND_EXEC ? TO_EXEC : TO_PIPE;
    }
    return options->is_coprocess ? TO_COPROCESS : TO_OUTPUT;
}

// An inverted filter prints no new line, so it may remember none.
static struct run_options plan_run(struct session *session) {
    const struct options *options = &session->options;
    struct run_options run = {
        .destination = destination_of(options),
        .command = options->command,
        .job_count = options->job_count,
        .max_count = options->has_max_count ? options->max_count : NO_MAX_COUNT,
        .is_temporary = options->is_temporary,
        .idle_interval = session->report.shows_progress ? PROGRESS_INTERVAL : 0,
        .input = options->input,
    };
    run.input.context = &session->report;
    run.input.report = report_problem;
    run.input.hint = options->is_quiet ? NULL : report_hint;
    if (options->verb == VERB_FILTER) {
        run.task = options->is_dry_run || options->is_inverted ? TASK_PREVIEW : TASK_CLAIM;
        run.selected = options->is_inverted ? VERDICT_SEEN : VERDICT_NEW;
    } else if (options->verb == VERB_CONTAINS) {
        run.task = TASK_LOOK;
        run.selected = options->is_inverted ? VERDICT_NEW : VERDICT_SEEN;
    } else {
        run.task = options->verb == VERB_INSERT ? TASK_INSERT : TASK_FORGET;
    }
    return run;
}

static bool check_forgetting(enum task task, const struct settings *settings, struct error *error) {
    return task != TASK_FORGET || settings->scheme != SCHEME_SIMPLEHASH ||
           fail(error, "forget cannot work with --scheme simplehash: URLs share its bits, and the "
                       "Python script would not see an exception");
}

static bool open_filter(struct session *session, enum task task, struct error *error) {
    const struct options *options = &session->options;
    struct filter *filter = &session->filter;
    enum access access =
        options->must_exist || task == TASK_FORGET ? ACCESS_WRITE : ACCESS_WRITE_OR_CREATE;
    access = task_writes(task) ? access : ACCESS_READ;
    return check_forgetting(task, &options->requested.settings, error) &&
           filter_open(filter, &options->requested, access, error) &&
           (filter->exists || (access == ACCESS_READ && !options->must_exist) ||
            fail_missing(filter, error)) &&
           check_forgetting(task, &filter->settings, error);
}

// The closing counts call them new, which would not tell a user that a URL was misspelt.
static void report_unknown(struct report *report) {
    uint64_t count = report->counts.new_count;
    if (count > 0 && report->form == STATS_TEXT) {
        report_message(report, "%" PRIu64 " %s not known", count,
                       count == 1 ? "URL was" : "URLs were");
    }
}

// A coprocess has told of each error in its reply.
static enum status status_of(const struct run_options *run, const struct counts *counts) {
    uint64_t selected = run->selected == VERDICT_NEW ? counts->new_count : counts->duplicate_count;
    if (counts->error_count > 0 && run->destination != TO_COPROCESS) {
        return STATUS_BAD_INPUT;
    }
    return run->task == TASK_LOOK && selected == 0 ? STATUS_NONE_SELECTED : STATUS_DONE;
}

bool command_stream(struct session *session, struct error *error) {
    struct run_options run = plan_run(session);
    struct report *report = &session->report;
    warn_of_file_names(session);
    bool prints = run.destination == TO_OUTPUT || run.destination == TO_COPROCESS;
    if (!open_rejects(&run.input, error) || !check_clashes(&session->options, prints, error) ||
        !check_stats_file(&session->options, error) || !start_rejects(&run, error) ||
        !open_filter(session, run.task, error)) {
        return false;
    }
    bool lacks_filter = run.task == TASK_LOOK && !session->filter.exists;
    if (lacks_filter) {
        fail_missing(&session->filter, error);
        report_notice(report, error->message);
    }
    bool can_select = !lacks_filter || run.selected == VERDICT_NEW;
    if (can_select && !run_stream(&session->filter, &run, &report->counts, error)) {
        return false;
    }
    if (run.task == TASK_FORGET) {
        report_unknown(report);
    }
    session->status = status_of(&run, &report->counts);
    return true;
}
