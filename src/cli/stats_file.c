#include "cli/stats_file.h"

#include "base/file.h"
#include "base/memory.h"
#include "cli/clashes.h"
#include "cli/report.h"

#include <bsd/stdlib.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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

bool check_stats_file(const struct options *options, struct error *error) {
    if (!options->stats_path) {
        return true;
    }
    const char *use = stats_file_clash(options);
    if (use) {
        return fail(error, "%s: the stats file is also %s", options->stats_path, use);
    }
    char *path = replaced_path(options->stats_path);
    bool ok = !path || access(dirname(path), W_OK) == 0;
    ok = ok || fail_to_write(options, error);
    free(path);
    return ok;
}

static bool write_and_close(int fd, struct span text, bool syncs) {
    if (fd < 0) {
        return false;
    }
    bool ok = write_all(fd, text.data, text.size) && (!syncs || fdatasync(fd) == 0);
    return close(fd) == 0 && ok;
}

static bool replace(const char *path, struct span text) {
    struct buffer draft = {0};
    buffer_printf(&draft, "%s.%08x", path, arc4random());
    int fd = open(draft.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool ok = write_and_close(fd, text, true) && rename(draft.data, path) == 0;
    int cause = errno;
    if (!ok && fd >= 0) {
        unlink(draft.data);
    }
    buffer_free(&draft);
    errno = cause;
    return ok;
}

static bool write_in_place(const char *path, struct span text) {
    int stream = stream_at(path);
    if (stream >= 0) {
        return write_all(stream, text.data, text.size);
    }
    return write_and_close(open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666), text,
                           false);
}

bool write_stats_file(const struct options *options, const struct counts *counts,
                      struct error *error) {
    const char *path = options->stats_path;
    if (!path || !check_stats_file(options, &(struct error){0})) {
        return true; // the run has failed for that
    }
    struct buffer text = {0};
    format_counts(counts, true, &text);
    buffer_printf(&text, "\n");
    char *replaced = replaced_path(path);
    bool ok =
        replaced ? replace(replaced, buffer_span(&text)) : write_in_place(path, buffer_span(&text));
    ok = ok || fail_to_write(options, error);
    free(replaced);
    buffer_free(&text);
    return ok;
}
