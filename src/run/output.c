#include "run/output.h"

#include "base/signals.h"
#include "run/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_CHUNK_SIZE (256 * KIB)
#define PREFETCH_DISTANCE 2048
#define LONGEST_WRITE (200 * MILLISECOND)

// A worker that has the turn and leaves room in the pipe for so long is stopped, and is passed
// over.
#define LONGEST_UNUSED_TURN SECOND

// -1 unless it is a file that is appended to. What stands before any other output is a script's
// own, as in `printf "new: "; bfdedup`.
static int reopen_for_reading(int fd) {
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || !(fcntl(fd, F_GETFL) & O_APPEND)) {
        return -1;
    }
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
    int reading_fd = reopen_for_reading(fd);
    bool ok = start_line(fd, reading_fd, terminator);
    if (reading_fd >= 0) {
        close(reading_fd);
    }
    return ok;
}

void output_open(struct output *output, struct run *run, int fd) {
    struct stat status = {0};
    fstat(fd, &status);
    bool has_reader = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(fd);
    // Writes up to PIPE_BUF are all or nothing. So no signal leaves half a URL in a pipe, and
    // workers that share one do not cut into each other's lines.
    size_t chunk_limit = has_reader ? PIPE_BUF : FILE_CHUNK_SIZE;
    *output = (struct output){.run = run,
                              .fd = fd,
                              .terminator = run_terminator(run->options),
                              .is_file = S_ISREG(status.st_mode),
                              .has_reader = has_reader,
                              .takes_turns = S_ISFIFO(status.st_mode) &&
                                             run->options->destination != TO_PIPE &&
                                             run->options->destination != TO_COPROCESS,
                              .reading_fd = reopen_for_reading(fd),
                              .chunk = reallocate(NULL, chunk_limit, 1),
                              .chunk_limit = chunk_limit};
}

void output_close(struct output *output) {
    signals_tick(0);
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

// A tick ends the wait. Where pipes cannot be locked, everyone has the turn.
static bool await_turn(struct output *output) {
    if (!output->takes_turns || output->has_turn) {
        return true;
    }
    output->has_turn =
        fcntl(output->fd, F_SETLKW, &(struct flock){.l_type = F_WRLCK}) == 0 || errno != EINTR;
    if (output->has_turn || poll(&(struct pollfd){output->fd, POLLOUT, 0}, 1, 0) <= 0) {
        output->unused_since = 0;
    } else if (!output->unused_since) {
        output->unused_since = clock_steady();
    } else {
        output->has_turn = clock_steady() - output->unused_since >= LONGEST_UNUSED_TURN;
    }
    return output->has_turn;
}

void output_end_turn(struct output *output) {
    if (output->has_turn) {
        fcntl(output->fd, F_SETLK, &(struct flock){.l_type = F_UNLCK});
        output->has_turn = false;
    }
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

// Writes on at a line of any size.
static bool write_line(struct output *output, struct span text, bool *is_whole,
                       struct error *error) {
    struct span rest = span_after(text, output->partial_size);
    struct iovec pieces[] = {{(void *)rest.data, rest.size}, {&output->terminator, 1}};
    size_t written;
    bool ok = write_some(output, pieces, COUNT_OF(pieces), &written, error);
    *is_whole = written > rest.size;
    output->partial_size = *is_whole ? 0 : output->partial_size + written;
    return ok;
}

static inline uint32_t next_line(const struct output *output, const struct printing *printing,
                                 uint32_t line) {
    enum verdict selected = output->run->options->selected;
    return printing->batch ? next_selected(printing->work, selected, line, printing->end) : line;
}

static inline struct span text_of(const struct printing *printing, uint32_t line) {
    return printing->batch ? batch_line(printing->batch, line)
                           : printing->text_of(printing->context, line);
}

// As many whole lines as the chunk takes, or else a part of one. The first is a selected one.
static bool write_lines(struct output *output, struct printing *printing, struct error *error) {
    struct iovec chunk = {output->chunk, 0};
    uint32_t end = printing->line;
    for (; !output->partial_size && end < printing->end;
         end = next_line(output, printing, end + 1)) {
        struct span text = text_of(printing, end);
        __builtin_prefetch(text.data + PREFETCH_DISTANCE);
        __builtin_prefetch(text.data + PREFETCH_DISTANCE + 64);
        if (text.size >= output->chunk_limit - chunk.iov_len) {
            break;
        }
        *(char *)mempcpy(output->chunk + chunk.iov_len, text.data, text.size) = output->terminator;
        chunk.iov_len += text.size + 1;
    }
    if (chunk.iov_len == 0) {
        bool is_whole;
        bool ok = write_line(output, text_of(printing, end), &is_whole, error);
        printing->line += is_whole;
        return ok;
    }
    size_t written;
    bool ok = write_some(output, &chunk, 1, &written, error);
    if (written == chunk.iov_len) {
        printing->line = end;
        return ok;
    }
    while (written > text_of(printing, printing->line).size) {
        written -= text_of(printing, printing->line).size + 1;
        printing->line = next_line(output, printing, printing->line + 1);
    }
    output->partial_size = written;
    return ok;
}

static int64_t settle_interval(const struct run *run) {
    return run->options->task == TASK_CLAIM ? engine_settle_interval(run->engine) : INT64_MAX;
}

bool output_step(struct output *output, struct printing *printing, struct error *error) {
    struct span header = printing->batch ? printing->batch->header : (struct span){0};
    bool owes_header = header.size > 0 && !output->has_written_header;
    // A line that is begun is finished, whoever has it by now.
    bool is_in_line = output->partial_size > 0 && !owes_header;
    struct work unwritten = work_slice(printing->work, printing->line + is_in_line, printing->end);
    if (!run_confirm(output->run, &unwritten, error)) {
        return false;
    }
    printing->line = is_in_line ? printing->line : next_line(output, printing, printing->line);
    if (printing->line == printing->end) {
        return true;
    }
    if (output->has_reader) {
        signals_tick(MIN(settle_interval(output->run), LONGEST_WRITE));
    }
    if (!await_turn(output)) {
        return true;
    }
    bool ok = owes_header ? write_line(output, header, &output->has_written_header, error)
                          : write_lines(output, printing, error);
    struct pollfd room = {output->fd, POLLOUT, 0};
    return ok && (!output->is_blocked || run_wait(output->run, &room, INT64_MAX, error));
}

bool output_copy_some(struct output *output, int fd, uint64_t *offset, uint64_t end,
                      struct error *error) {
    size_t size = (size_t)MIN(end - *offset, output->chunk_limit);
    if (read_all_at(fd, output->chunk, size, *offset) != (ssize_t)size) {
        return fail(error, "cannot read a command's output back from $TMPDIR");
    }
    const char *last = memrchr(output->chunk, output->terminator, size);
    size = last && *offset + size < end ? (size_t)(last + 1 - output->chunk) : size;
    if (output->has_reader) {
        signals_tick(LONGEST_WRITE);
    }
    if (!await_turn(output)) {
        return true;
    }
    ssize_t written = write(output->fd, output->chunk, size);
    if (written < 0) {
        return errno == EINTR || errno == EAGAIN || fail_output(error);
    }
    *offset += (size_t)written;
    last = memrchr(output->chunk, output->terminator, (size_t)written);
    output->partial_size = last ? (size_t)(output->chunk + written - (last + 1))
                                : output->partial_size + (size_t)written;
    output->partial_size = *offset < end ? output->partial_size : 0;
    return true;
}

// Standard output as a sink

struct output_sink {
    struct sink sink;
    struct output output;
    const struct batch *batch; // that is being explained
    struct buffer explanation;
};

// Takes steps to the end, and settles and counts the lines as they go out.
static bool write_and_settle(struct output *output, struct printing *printing,
                             struct error *error) {
    struct run *run = output->run;
    uint32_t settled = printing->line;
    int64_t settled_at = run->syncs_output ? clock_steady() : 0;
    bool ok = true;
    while (ok && printing->line < printing->end) {
        ok = output_step(output, printing, error);
        // A sync is too dear to follow each write.
        if (ok && printing->line < printing->end && run->syncs_output &&
            clock_steady() - settled_at < settle_interval(run)) {
            continue;
        }
        struct work written = work_slice(printing->work, settled, printing->line);
        uint32_t new_count = run_count_duplicates(run, &written);
        run->counts->new_count += new_count;
        if (new_count > 0 && run->options->task == TASK_CLAIM) {
            ok &= run_settle(run, written.claims, written.count, error);
        }
        settled = printing->line;
        settled_at = run->syncs_output ? clock_steady() : 0;
    }
    output_end_turn(output);
    return ok;
}

static struct span explanation_of(void *context, uint32_t line) {
    struct output_sink *self = context;
    enum verdict verdict = self->batch->work.verdicts[line];
    struct span text = batch_line(self->batch, line);
    self->explanation.size = 0;
    buffer_printf(&self->explanation, "%s\t", verdict_name(verdict));
    buffer_append(&self->explanation, text.data, text.size);
    return buffer_span(&self->explanation);
}

static bool deliver(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error) {
    assert(batch);
    struct output_sink *self = (struct output_sink *)sink;
    struct run *run = self->output.run;
    struct printing printing = {&batch->work, first, end, batch, explanation_of, self};
    if (run->options->destination == TO_NOWHERE) {
        struct work lines = work_slice(&batch->work, first, end);
        run->counts->new_count += run_count_duplicates(run, &lines);
        return true;
    }
    if (run->options->destination == TO_EXPLANATION) {
        self->batch = batch;
        printing.batch = NULL;
    }
    return write_and_settle(&self->output, &printing, error);
}

static void close_sink(struct sink *sink) {
    struct output_sink *self = (struct output_sink *)sink;
    output_close(&self->output);
    buffer_free(&self->explanation);
    free(self);
}

struct sink *output_sink_open(struct run *run) {
    struct output_sink *self = allocate(1, sizeof *self);
    output_open(&self->output, run, STDOUT_FILENO);
    enum destination destination = run->options->destination;
    self->sink = (struct sink){.deliver = deliver,
                               .close = close_sink,
                               .room = UINT32_MAX,
                               .memory = destination == TO_EXPLANATION ? RECORD_MAX_SIZE : 0,
                               .may_be_slow = destination != TO_NOWHERE && self->output.has_reader};
    return &self->sink;
}
