#include "input/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static bool is_standard_input(const char *path) {
    return strcmp(path, "-") == 0;
}

const char *source_name(const char *path) {
    return is_standard_input(path) ? "standard input" : path;
}

bool source_stat(const char *path, struct stat *status) {
    return (is_standard_input(path) ? fstat(STDIN_FILENO, status) : stat(path, status)) == 0;
}

// A larger pipe lets the writer run ahead, and saves switches between the two processes.
static void enlarge_pipe(int fd) {
#ifdef F_SETPIPE_SZ
    if (fcntl(fd, F_GETPIPE_SZ) < (int)FLOW_STEP) {
        fcntl(fd, F_SETPIPE_SZ, (int)FLOW_STEP);
    }
#else
    (void)fd;
#endif
}

bool source_open(struct source *source, const char *path, struct error *error) {
    // Other processes share the flags of standard input, so it is left blocking.
    source->is_inherited = is_standard_input(path);
    source->fd = source->is_inherited ? STDIN_FILENO
                                      : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (source->fd < 0 || fstat(source->fd, &status) != 0) {
        fail(error, "%s", strerror(errno));
        source_close(source);
        return false;
    }
    source->is_regular = S_ISREG(status.st_mode);
    if (S_ISFIFO(status.st_mode)) {
        enlarge_pipe(source->fd);
    }
    return true;
}

void source_close(struct source *source) {
    if (source->fd >= 0 && !source->is_inherited) {
        close(source->fd);
    }
    source->fd = -1;
}

// Also keeps a FIFO that has had no writer yet from being read as an empty file.
static bool is_readable(const struct source *source) {
    struct pollfd request = {.fd = source->fd, .events = POLLIN};
    return source->is_regular || poll(&request, 1, 0) > 0;
}

enum flow source_read(struct source *source, struct queue *out, struct error *error) {
    if (!is_readable(source)) {
        return FLOW_WAIT;
    }
    ssize_t count = read(source->fd, out->data + out->end, queue_room(out));
    if (count >= 0) {
        out->end += (size_t)count;
        source->bytes_read += (size_t)count;
        return count > 0 ? FLOW_MORE : FLOW_END;
    }
    if (errno == EAGAIN || errno == EINTR) {
        return FLOW_WAIT;
    }
    fail(error, "%s", strerror(errno));
    return FLOW_FAILED;
}
