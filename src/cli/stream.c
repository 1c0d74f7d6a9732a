// The commands that read lines: filter, contains, explain, insert and forget. They start a run
// (run.h), after making sure that no file has two parts in it, such as input and output.
#include "cli/commands.h"

#include "base/signals.h"
#include "run/output.h"

#include <bsd/stdlib.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static bool is_one_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// "-" is the standard stream `fd`.
static bool stat_regular(const char *path, int fd, struct stat *status) {
    return path && (strcmp(path, "-") == 0 ? fstat(fd, status) : stat(path, status)) == 0 &&
           S_ISREG(status->st_mode);
}

static bool is_same_file(const char *read_path, const char *written_path) {
    struct stat read;
    struct stat written;
    return stat_regular(written_path, STDOUT_FILENO, &written) &&
           stat_regular(read_path, STDIN_FILENO, &read) && is_one_inode(&read, &written);
}

// The name of the input that is this file, or NULL.
static const char *input_that_is(const struct reader_options *input, const char *written_path) {
    for (size_t i = 0; i < input->path_count; i++) {
        if (is_same_file(input->paths[i], written_path)) {
            return strcmp(input->paths[i], "-") == 0 ? "standard input" : input->paths[i];
        }
    }
    bool reads_standard_input = input->path_count == 0 && input->literal_count == 0;
    return reads_standard_input && is_same_file("-", written_path) ? "standard input" : NULL;
}

// A file that is written while it is read would grow for ever.
static bool check_not_read(const struct options *options, const char *path, const char *part,
                           struct error *error) {
    const char *input = input_that_is(&options->run.input, path);
    return !input || fail(error, "%s: the input is also %s", input, part);
}

// Of the inputs, standard output, the rejects and the filter.
static bool check_clashes(const struct options *options, struct error *error) {
    bool prints = options->run.destination != TO_NOWHERE && !options->run.command;
    const char *rejects_path = options->run.input.rejects_path;
    if (is_same_file(options->local, "-") || is_same_file(options->local, rejects_path)) {
        return fail(error, "%s: the filter's file is also an output", options->local);
    }
    return check_not_read(options, prints ? "-" : NULL, "the output", error) &&
           check_not_read(options, rejects_path, "the rejects file", error) &&
           check_not_read(options, options->local, "the filter's file", error);
}

// The standard stream that the path leads to, as /dev/stderr does; or -1.
static int stream_at(const char *path) {
    struct stat file;
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (stat(path, &file) == 0 && fstat(fd, &stream) == 0 && is_one_inode(&file, &stream)) {
            return fd;
        }
    }
    return -1;
}

// The regular file to replace or make, which the caller frees; NULL if the path is to be written to
// as it is. A symbolic link is never replaced itself, even if it leads nowhere.
static char *replaced_path(const char *path) {
    struct stat file;
    if (lstat(path, &file) != 0) {
        return copy_text(path, strlen(path));
    }
    bool is_plain = stat(path, &file) == 0 && S_ISREG(file.st_mode) && stream_at(path) < 0;
    return is_plain ? realpath(path, NULL) : NULL;
}

static bool fail_to_write(const struct options *options, struct error *error) {
    return fail(error, "cannot write the stats file %s: %s", options->stats_path, strerror(errno));
}

// Fails if the run has another use for the file, or could not write it at the end.
static bool check_stats_file(const struct options *options, struct error *error) {
    if (!options->stats_path) {
        return true;
    }
    // For this option "-" is a file's name. The filter is also known by name, as it may be missing.
    const char *name = strcmp(options->stats_path, "-") == 0 ? "./-" : options->stats_path;
    const char *use =
        is_same_file(options->run.input.rejects_path, name) ? "the rejects file" : NULL;
    use = input_that_is(&options->run.input, name) ? "an input" : use;
    if (options->local &&
        (strcmp(options->local, options->stats_path) == 0 || is_same_file(options->local, name))) {
        use = "the filter's file";
    }
    if (use) {
        return fail(error, "%s: the stats file is also %s", options->stats_path, use);
    }
    char *path = replaced_path(options->stats_path);
    bool ok = !path || access(dirname(path), W_OK) == 0 || fail_to_write(options, error);
    free(path);
    return ok;
}

// Through a draft, so that a reader finds the old file or the new one, whole.
static bool replace(const char *path, struct span text) {
    struct buffer draft = {0};
    buffer_printf(&draft, "%s.%08x", path, arc4random());
    int fd = open(draft.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool ok = fd >= 0 && write_all(fd, text.data, text.size) && fdatasync(fd) == 0 &&
              rename(draft.data, path) == 0;
    int cause = errno;
    if (fd >= 0) {
        close(fd);
        unlink(draft.data); // unless it has been renamed
    }
    buffer_free(&draft);
    errno = cause;
    return ok;
}

// The process is about to end, which closes the file.
static bool write_in_place(const char *path, struct span text) {
    int fd = stream_at(path);
    fd = fd >= 0 ? fd : open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
    return fd >= 0 && write_all(fd, text.data, text.size);
}

bool write_stats_file(const struct session *session, struct error *error) {
    const struct options *options = &session->options;
    const char *path = options->stats_path;
    if (!path || !check_stats_file(options, &(struct error){0})) {
        return true; // the run has failed for that
    }
    int status = signals_stop() ? 128 + signals_stop() : (int)session->status; // as a shell has it
    char more[64];
    snprintf(more, sizeof more, ",\"status\":%d,\"time\":%lld", status, (long long)time(NULL));
    struct buffer text = {0};
    format_counts(&session->counts, true, more, &text);
    buffer_printf(&text, "\n");
    char *replaced = replaced_path(path);
    bool ok =
        replaced ? replace(replaced, buffer_span(&text)) : write_in_place(path, buffer_span(&text));
    ok = ok || fail_to_write(options, error);
    free(replaced);
    buffer_free(&text);
    return ok;
}

// The rejects file is made first, so that the checks know it. It stays open until the process ends.
// Without blocking, a signal can end a write to a full pipe.
static bool prepare_files(struct options *options, struct error *error) {
    const char *path = options->run.input.rejects_path;
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666) : -1;
    if (path && (fd < 0 || fcntl(fd, F_SETFL, O_APPEND | O_NONBLOCK) != 0)) {
        return fail_errno(error, "cannot open the rejects file %s", path);
    }
    options->run.input.rejects_fd = fd;
    if (!check_clashes(options, error) || !check_stats_file(options, error)) {
        return false;
    }
    return !path || end_half_line(fd, run_terminator(&options->run)) ||
           fail_errno(error, "cannot write the rejects file %s", path);
}

static void warn_of_misplaced_input(const struct reader_options *input) {
    for (size_t i = 0; i < input->literal_count; i++) {
        if (access(input->literals[i], F_OK) == 0) {
            report_message("warning: '%s' is taken as a URL; to read that file, use -i FILE",
                           input->literals[i]);
        }
    }
    for (size_t i = 0; i < input->path_count; i++) {
        if (strstr(input->paths[i], "://") && access(input->paths[i], F_OK) != 0) {
            report_message("warning: a URL is given in place of a file, but nothing is fetched; "
                           "to read what it holds, use: curl -fsSL URL | bfdedup ...");
            return;
        }
    }
}

// Those who come from anew name the list of seen lines, and give the new ones on standard input.
static bool leaves_standard_input(const struct reader_options *input) {
    struct stat stream;
    struct stat file;
    if (input->path_count == 0 || fstat(STDIN_FILENO, &stream) != 0) {
        return false;
    }
    for (size_t i = 0; i < input->path_count; i++) {
        const char *path = input->paths[i];
        if (strcmp(path, "-") == 0 || (stat(path, &file) == 0 && is_one_inode(&file, &stream))) {
            return false;
        }
    }
    // Cron gives a pipe that is empty and closed, and a shell's loop a file that it has begun.
    struct pollfd pipe = {STDIN_FILENO, POLLIN, 0};
    if (S_ISFIFO(stream.st_mode)) {
        return poll(&pipe, 1, 0) == 0 || (pipe.revents & POLLIN);
    }
    return S_ISREG(stream.st_mode) && stream.st_size > 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
}

static bool matches(const char *pattern, const char *word) {
    return fnmatch(pattern, word, 0) == 0;
}

// A command that misses its URL can succeed for every line, and then all are remembered. A script
// may rest on that, so it is only warned of; even with -q if a shell is given {}, a sure mistake.
static void warn_of_missed_url(char *const *command, bool is_quiet) {
    bool is_for_shell = false;
    for (char *const *word = command + 1; *word; word++) {
        is_for_shell |= matches("*sh", word[-1]);
        bool is_last = !word[1] || (matches("{}", word[1]) && !word[2]);
        bool reads_arguments = matches("*$[01@*]*", *word) || matches("*${[01@*]*", *word);
        const char *fault = NULL;
        if (matches("*{}*", *word) && !matches("{}", *word) && !reads_arguments) {
            fault = is_for_shell || !is_quiet ? "{} is replaced only as a whole argument" : NULL;
        } else if (is_for_shell && matches("-*c", word[-1]) && is_last && strstr(*word, "$1")) {
            fault = is_quiet ? NULL : "$1 is empty without a word after the script";
        }
        if (fault) {
            report_message("warning: %s; a script gets the URL with: %s", fault,
                           "--exec sh -c 'get \"$1\"' sh");
            return;
        }
    }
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

// A coprocess has told of each error in its reply.
static enum status status_of(const struct run_options *run, const struct counts *counts) {
    uint64_t selected = run->selected == VERDICT_NEW ? counts->new_count : counts->duplicate_count;
    if (counts->error_count > 0 && run->destination != TO_COPROCESS) {
        return STATUS_BAD_INPUT;
    }
    return run->task == TASK_LOOK && selected == 0 ? STATUS_NONE_SELECTED : STATUS_DONE;
}

bool command_stream(struct session *session, struct error *error) {
    struct options *options = &session->options;
    struct run_options *run = &options->run;
    run->input.report = report_problem;
    run->input.hint = options->is_quiet ? NULL : report_hint;
    warn_of_misplaced_input(&run->input);
    if (run->destination == TO_EXEC) {
        warn_of_missed_url(run->command, options->is_quiet);
    }
    if (!prepare_files(options, error) || !open_filter(session, run->task, error)) {
        return false;
    }
    bool lacks_filter = options->verb != VERB_FILTER && !session->filter.exists;
    if (lacks_filter) {
        report_message("%s does not exist", session->filter.store->description);
    }
    bool can_select = !lacks_filter || run->selected == VERDICT_NEW;
    if (can_select && !run_stream(&session->filter, run, &session->counts, error)) {
        return false;
    }
    // The closing counts call them new, which would not tell a user that a URL was misspelt.
    uint64_t unknown = run->task == TASK_FORGET ? session->counts.new_count : 0;
    if (unknown > 0 && options->stats == STATS_TEXT && !options->is_quiet) {
        report_message("%" PRIu64 " %s not known", unknown, unknown == 1 ? "URL was" : "URLs were");
    }
    if (options->verb == VERB_FILTER && !options->is_quiet && leaves_standard_input(&run->input)) {
        report_message("hint: standard input was not read, since a file is named; add - to read it "
                       "too, or see \"Moving from anew\" in bfdedup-guide(7)");
    }
    session->status = status_of(run, &session->counts);
    return true;
}
