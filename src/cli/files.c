#include "cli/files.h"

#include "base/signals.h"
#include "run/output.h"

#include <bsd/stdlib.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <time.h>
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
    struct stat old;
    bool has_old = stat(path, &old) == 0;
    int fd = open(draft.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, has_old ? 0600 : 0666);
    bool ok = fd >= 0 && (!has_old || copy_permissions(fd, &old)) &&
              write_all(fd, text.data, text.size) && fdatasync(fd) == 0 &&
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
bool prepare_files(struct options *options, struct error *error) {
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
