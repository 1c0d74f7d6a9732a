#include "run/output.h"

#include "base/memory.h"
#include "base/signals.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_CHUNK_SIZE (256 * KIB)
#define NONBLOCKING_WAIT_MS 100

void output_open(struct output *output, char terminator) {
    struct stat status = {0};
    fstat(STDOUT_FILENO, &status);
    bool has_reader = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(STDOUT_FILENO);
    // Writes up to PIPE_BUF are all or nothing. So no signal leaves half a URL in a pipe, and
    // workers that share one do not cut into each other's lines.
    size_t chunk_limit = has_reader ? PIPE_BUF : FILE_CHUNK_SIZE;
    *output = (struct output){terminator,
                              chunk_limit,
                              reallocate(NULL, chunk_limit, 1),
                              S_ISREG(status.st_mode),
                              has_reader,
                              0};
}

bool fail_output(struct error *error) {
    if (errno == EPIPE) {
        signals_note_closed_pipe();
        return fail_as(error, ERROR_INTERRUPTED, "the output was closed");
    }
    return fail(error, "cannot write to standard output: %s", strerror(errno));
}

static bool write_some(const struct iovec *pieces, int count, size_t *written,
                       struct error *error) {
    ssize_t result = writev(STDOUT_FILENO, pieces, count);
    *written = result > 0 ? (size_t)result : 0;
    if (result >= 0 || errno == EINTR) {
        return true;
    }
    if (errno == EAGAIN) {
        poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, NONBLOCKING_WAIT_MS);
        return true;
    }
    return fail_output(error);
}

bool output_line(struct output *output, struct span text, bool *is_whole, struct error *error) {
    struct span rest = span_after(text, output->partial_size);
    struct iovec pieces[] = {{(void *)rest.data, rest.size}, {&output->terminator, 1}};
    size_t written;
    bool ok = write_some(pieces, COUNT_OF(pieces), &written, error);
    *is_whole = written > rest.size;
    output->partial_size = *is_whole ? 0 : output->partial_size + written;
    return ok;
}

// The first line from `line` on that has the verdict, or the end of the batch.
static inline uint32_t next_line(const struct batch *batch, enum verdict verdict, uint32_t line) {
    const uint8_t *verdicts = batch->work.verdicts;
    const uint8_t *found = memchr(verdicts + line, (int)verdict, batch->line_count - line);
    return found ? (uint32_t)(found - verdicts) : batch->line_count;
}

// Copies as many lines as fit into the chunk, and returns the first that did not.
static uint32_t gather(const struct output *output, const struct batch *batch, enum verdict verdict,
                       uint32_t line, size_t *size) {
    char *end = output->chunk;
    for (line = next_line(batch, verdict, line); line < batch->line_count;
         line = next_line(batch, verdict, line + 1)) {
        struct span text = batch_line(batch, line);
        if (text.size >= (size_t)(output->chunk + output->chunk_limit - end)) {
            break;
        }
        end = mempcpy(end, text.data, text.size);
        *end++ = output->terminator;
    }
    *size = (size_t)(end - output->chunk);
    return line;
}

bool output_lines(struct output *output, const struct batch *batch, enum verdict verdict,
                  uint32_t *line, struct error *error) {
    size_t size = 0;
    uint32_t end = output->partial_size ? *line : gather(output, batch, verdict, *line, &size);
    if (size == 0) {
        bool is_whole = false;
        bool ok = end == batch->line_count ||
                  output_line(output, batch_line(batch, end), &is_whole, error);
        *line = end + is_whole;
        return ok;
    }
    size_t written;
    bool ok = write_some(&(struct iovec){output->chunk, size}, 1, &written, error);
    if (written == size) {
        *line = end;
        return ok;
    }
    for (*line = next_line(batch, verdict, *line); written > batch_line(batch, *line).size;
         *line = next_line(batch, verdict, *line + 1)) {
        written -= batch_line(batch, *line).size + 1;
    }
    output->partial_size = written;
    return ok;
}

void output_close(struct output *output) {
    struct stat status;
    off_t end = output->partial_size && output->is_file ? lseek(STDOUT_FILENO, 0, SEEK_CUR) : -1;
    off_t whole = end - (off_t)output->partial_size;
    if (whole >= 0 && fstat(STDOUT_FILENO, &status) == 0 && status.st_size == end &&
        ftruncate(STDOUT_FILENO, whole) == 0) {
        lseek(STDOUT_FILENO, whole, SEEK_SET);
    }
    free(output->chunk);
}
