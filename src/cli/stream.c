#include "cli/commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// "-" is the standard stream `fd`.
static bool stat_regular(const char *path, int fd, struct stat *status) {
    return path && (strcmp(path, "-") == 0 ? fstat(fd, status) : stat(path, status)) == 0 &&
           S_ISREG(status->st_mode);
}

static bool is_same_file(const char *read_path, const char *written_path) {
    struct stat read;
    struct stat written;
    return stat_regular(written_path, STDOUT_FILENO, &written) &&
           stat_regular(read_path, STDIN_FILENO, &read) && read.st_dev == written.st_dev &&
           read.st_ino == written.st_ino;
}

// A file that is written while it is read would grow for ever.
static bool check_input(const struct options *options, const char *path, bool prints,
                        struct error *error) {
    const char *other = prints && is_same_file(path, "-")                 ? "the output"
                        : is_same_file(path, options->input.rejects_path) ? "the rejects file"
                        : is_same_file(path, options->local)              ? "the filter's file"
                                                                          : NULL;
    return !other || fail(error, "%s: the input is also %s",
                          strcmp(path, "-") == 0 ? "standard input" : path, other);
}

static bool check_files(const struct options *options, bool prints, struct error *error) {
    const struct reader_options *input = &options->input;
    bool ok = input->path_count > 0 || input->literal_count > 0 ||
              check_input(options, "-", prints, error);
    for (size_t i = 0; ok && i < input->path_count; i++) {
        ok = check_input(options, input->paths[i], prints, error);
    }
    if (is_same_file(options->local, "-") || is_same_file(options->local, input->rejects_path)) {
        return fail(error, "%s: the filter's file is also an output", options->local);
    }
    return ok;
}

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

// An inverted filter prints no new line, so it may remember none.
static struct run_options plan_run(struct session *session) {
    const struct options *options = &session->options;
    struct run_options run = {.input = options->input};
    run.input.context = &session->report;
    run.input.report = report_problem;
    if (options->verb == VERB_FILTER) {
        run.task = options->is_dry_run || options->is_inverted ? TASK_PREVIEW : TASK_CLAIM;
        run.prints = true;
        run.printed_verdict = options->is_inverted ? VERDICT_SEEN : VERDICT_NEW;
    } else if (options->verb == VERB_CONTAINS) {
        run.task = TASK_LOOK;
        run.prints = !options->is_quiet;
        run.printed_verdict = options->is_inverted ? VERDICT_NEW : VERDICT_SEEN;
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
           check_forgetting(task, &filter->store->settings, error);
}

bool command_stream(struct session *session, struct error *error) {
    struct run_options run = plan_run(session);
    struct counts *counts = &session->report.counts;
    warn_of_file_names(session);
    if (!open_rejects(&run.input, error) || !check_files(&session->options, run.prints, error) ||
        !open_filter(session, run.task, error)) {
        return false;
    }
    if (run.task == TASK_LOOK && !session->filter.exists) {
        fail_missing(&session->filter, error);
        report_notice(&session->report, error->message);
    } else if (!run_stream(&session->filter, &run, counts, error)) {
        return false;
    }
    uint64_t selected =
        run.printed_verdict == VERDICT_NEW ? counts->new_count : counts->duplicate_count;
    if (counts->error_count > 0) {
        session->status = STATUS_BAD_INPUT;
    } else if (run.task == TASK_LOOK && selected == 0) {
        session->status = STATUS_NONE_SELECTED;
    }
    return true;
}
