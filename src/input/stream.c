#include "input/stream.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

// The longest record, the byte before it, and the first byte of its end.
#define LARGEST_CAPACITY (RECORD_MAX_SIZE + 2)

bool intake_pause(struct intake *intake, int fd) {
    const struct reader_options *options = intake->options;
    size_t memory = intake->most_memory > READER_BASE_MEMORY ? intake->most_memory : 0;
    intake->is_stopped = intake->is_stopped || !options->pause(options->context, fd, memory);
    return !intake->is_stopped;
}

void intake_hold(struct intake *intake, size_t *share, size_t size) {
    intake->memory = intake->memory - *share + size;
    *share = size;
    if (intake->memory > intake->most_memory) {
        intake->most_memory = intake->memory;
        intake_pause(intake, -1);
    }
}

void stream_open(struct stream *stream, struct intake *intake, struct stream *packed,
                 enum flow (*fill)(struct stream *)) {
    *stream = (struct stream){intake, fill, packed, -1, .start = 1, .end = 1, .kept = NOTHING_KEPT};
    intake_hold(intake, &stream->capacity, STREAM_STEP);
    stream->data = reallocate(NULL, STREAM_STEP + STREAM_PADDING, 1);
    stream->data[0] = stream->data[1] = 0;
}

void stream_close(struct stream *stream) {
    if (stream->fd > STDIN_FILENO) {
        close(stream->fd);
    }
    free(stream->data);
    intake_hold(stream->intake, &stream->capacity, 0);
}

// Files

// The poll also keeps a FIFO that has had no writer yet from being read as an empty file.
bool stream_is_idle(const struct stream *stream) {
    return stream->fd >= 0 && poll(&(struct pollfd){stream->fd, POLLIN, 0}, 1, 0) <= 0;
}

static enum flow read_file(struct stream *file) {
    ssize_t count = read(file->fd, file->data + file->end, stream_room(file));
    if (count < 0) {
        return errno == EAGAIN || errno == EINTR ? FLOW_MORE
                                                 : FAIL_FLOW(file, "%s", strerror(errno));
    }
    file->end += (size_t)count;
    return count > 0 ? FLOW_MORE : FLOW_END;
}

static enum flow await_file(struct stream *file) {
    while (stream_is_idle(file)) {
        if (!intake_pause(file->intake, file->fd)) {
            return FLOW_FAILED;
        }
    }
    return read_file(file);
}

void stream_open_file(struct stream *stream, struct intake *intake, const char *path) {
    stream_open(stream, intake, NULL, await_file);
    // Other processes share the flags of standard input, so it is left blocking.
    stream->fd = strcmp(path, "-") == 0 ? STDIN_FILENO
                                        : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (stream->fd < 0) {
        stream->flow = FAIL_FLOW(stream, "%s", strerror(errno));
    }
    // A larger pipe lets the writer run ahead, and saves switches between the two processes.
    int pipe_size = fcntl(stream->fd, F_GETPIPE_SZ);
    if (pipe_size > 0 && pipe_size < (int)STREAM_STEP) {
        fcntl(stream->fd, F_SETPIPE_SZ, (int)STREAM_STEP);
    }
}

// Refilling

static size_t needless_size(const struct stream *stream) {
    return (size_t)(MIN(stream->kept, stream_offset(stream)) - stream->dropped) - 1;
}

bool stream_is_full(const struct stream *stream) {
    return stream->end - needless_size(stream) == LARGEST_CAPACITY;
}

// False if that leaves less than a quarter of a step free.
static bool compact(struct stream *stream) {
    size_t size = needless_size(stream);
    if (size > 0) {
        memmove(stream->data, stream->data + size, stream->end - size);
        stream->start -= size;
        stream->end -= size;
        stream->dropped += size;
    }
    return stream_room(stream) >= STREAM_STEP / 4;
}

static void fill_with(struct stream *stream, enum flow (*fill)(struct stream *)) {
    size_t end = stream->end;
    stream->flow = stream->intake->is_stopped ? FLOW_FAILED : fill(stream);
    stream->has_nul = stream->has_nul || memchr(stream->data + end, 0, stream->end - end);
    stream->data[stream->end] = 0;
    // A fault further out is the cause of any here.
    if (stream->flow == FLOW_FAILED && stream->packed && stream->packed->flow == FLOW_FAILED) {
        stream->error = stream->packed->error;
    }
}

bool stream_refill(struct stream *stream) {
    if (stream->flow != FLOW_MORE || stream_is_full(stream)) {
        return false;
    }
    if (!compact(stream)) {
        size_t twice = 2 * stream->capacity;
        intake_hold(stream->intake, &stream->capacity,
                    twice < RECORD_MAX_SIZE ? twice : LARGEST_CAPACITY);
        stream->data = reallocate(stream->data, stream->capacity + STREAM_PADDING, 1);
    }
    intake_pause(stream->intake, -1);
    fill_with(stream, stream->fill);
    return true;
}

bool stream_take_arrived(struct stream *stream) {
    if (stream->flow != FLOW_MORE || stream_is_idle(stream) || !compact(stream)) {
        return false;
    }
    size_t limit = stream->end + stream_room(stream);
    fill_with(stream, read_file);
    return stream->flow == FLOW_MORE && stream->end < limit;
}

struct span stream_add(struct stream *stream, struct span bytes) {
    size_t size = MIN(stream_room(stream), bytes.size);
    if (size > 0) {
        memcpy(stream->data + stream->end, bytes.data, size);
    }
    stream->end += size;
    return span_after(bytes, size);
}
