#include "run/output.h"

#include "base/memory.h"
#include "base/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_CHUNK_SIZE (256 * KIB)

static int reopen_for_reading(int fd) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool writes_after_half_line(int fd, int reading_fd, char terminator) {
    off_t size = lseek(reading_fd, 0, SEEK_END);
    char last;
    if (size <= 0 || pread(reading_fd, &last, 1, size - 1) != 1 || last == terminator) {
        return false;
    }
    // Another worker may be in the middle of a write. An empty one waits for that to end.
    return write(fd, "", 0) == 0 && lseek(reading_fd, 0, SEEK_END) == size;
}

static bool start_line(int fd, int reading_fd, char terminator) {
    return reading_fd < 0 || !writes_after_half_line(fd, reading_fd, terminator) ||
           write(fd, &terminator, 1) == 1;
}

bool end_half_line(int fd, char terminator) {
    struct output output;
    output_open(&output, fd, terminator);
    bool ok = start_line(fd, output.reading_fd, terminator);
    output_close(&output);
    return ok;
}

void output_open(struct output *output, int fd, char terminator) {
    struct stat status = {0};
    fstat(fd, &status);
    bool is_file = S_ISREG(status.st_mode);
    // Otherwise, what stands before the output is a script's own, as in `printf "new: "; bfdedup`.
    bool appends = is_file && (fcntl(fd, F_GETFL) & O_APPEND);
    bool has_reader = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(fd);
    // Writes up to PIPE_BUF are all or nothing. So no signal leaves half a URL in a pipe, and
    // workers that share one do not cut into each other's lines.
    size_t chunk_limit = has_reader ? PIPE_BUF : FILE_CHUNK_SIZE;
    *output = (struct output){.fd = fd,
                              .terminator = terminator,
                              .is_file = is_file,
                              .has_reader = has_reader,
                              .reading_fd = appends ? reopen_for_reading(fd) : -1,
                              .chunk = reallocate(NULL, chunk_limit, 1),
                              .chunk_limit = chunk_limit};
}

void output_close(struct output *output) {
    struct stat status;
    off_t end = output->partial_size && output->is_file ? lseek(output->fd, 0, SEEK_CUR) : -1;
    off_t whole = end - (off_t)output->partial_size;
    if (whole >= 0 && fstat(output->fd, &status) == 0 && status.st_size == end &&
        ftruncate(output->fd, whole) == 0) {
        lseek(output->fd, whole, SEEK_SET);
    }
    if (output->reading_fd >= 0) {
        close(output->reading_fd);
    }
    free(output->chunk);
}

bool fail_output(struct error *error) {
    if (errno == EPIPE) {
        signals_note_closed_pipe();
        return fail_as(error, ERROR_INTERRUPTED, "the output was closed");
    }
    return fail(error, "cannot write to standard output: %s", strerror(errno));
}

static bool write_some(struct output *output, const struct iovec *pieces, int count,
                       size_t *written, struct error *error) {
    ssize_t result = -1;
    if (output->partial_size || start_line(output->fd, output->reading_fd, output->terminator)) {
        result = writev(output->fd, pieces, count);
    }
    *written = result > 0 ? (size_t)result : 0;
    output->is_blocked = result < 0 && errno == EAGAIN;
    return result >= 0 || errno == EINTR || errno == EAGAIN || fail_output(error);
}

bool output_chunk(struct output *output, size_t *written, struct error *error) {
    struct iovec chunk = {output->chunk, output->chunk_size};
    output->chunk_size = 0;
    return write_some(output, &chunk, 1, written, error);
}

bool output_line(struct output *output, struct span text, bool *is_whole, struct error *error) {
    struct span rest = span_after(text, output->partial_size);
    struct iovec pieces[] = {{(void *)rest.data, rest.size}, {&output->terminator, 1}};
    size_t written;
    bool ok = write_some(output, pieces, COUNT_OF(pieces), &written, error);
    *is_whole = written > rest.size;
    output->partial_size = *is_whole ? 0 : output->partial_size + written;
    return ok;
}

bool standard_output_is_file(void) {
    struct stat status;
    return fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

// EINVAL is from a file that cannot be synced, as in /proc.
bool standard_output_sync(struct error *error) {
    while (fdatasync(STDOUT_FILENO) != 0) {
        if (errno != EINTR) {
            return errno == EINVAL || fail_output(error);
        }
    }
    return true;
}
