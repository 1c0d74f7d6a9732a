#include "run/reader_thread.h"

#include "base/clock.h"
#include "base/threads.h"
#include "input/reader.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

// Input is bulk once this much has come without a gap. It is well above a page's links.
#define BULK_LINES 4096
#define BULK_SIZE (2 * MIB)

// Smaller batches are taken for a trickle without a look at the input.
#define FEWEST_FLOWING_LINES 4

// How long a batch is filled for. In bulk, a writer that is silent for a hundredth of that is only
// slow to be scheduled.
#define USUAL_PATIENCE (100 * MILLISECOND)
#define MOST_PATIENCE SECOND
#define PAUSES_PER_PATIENCE 100

#define MOST_HELD_ERRORS 1024

struct held_error {
    uint64_t records_before;
    char *message;
};

// The threads take turns with the reader, and hand the turn over by a byte on a socket pair, which
// poll() can wait for.
enum {
    MAIN_END,
    THREAD_END
};

struct reader_thread {
    struct reader_options options;
    bool holds_errors;

    // For the thread whose turn it is.
    struct reader *reader; // NULL before the first batch
    struct error error;    // that has ended it
    struct chunk chunk;
    size_t taken_count;    // of the chunk's records
    uint64_t record_count; // before the chunk
    struct buffer held_errors;
    size_t input_memory;
    int idle_fd; // the input that the reader waits for, or -1
    int64_t deadline;
    int pause_ms; // that is bridged

    struct batch batches[2];
    struct batch *taken;
    struct batch *filled; // by the present turn or the last
    bool is_readers_turn;
    size_t flow_lines; // since the last gap
    size_t flow_size;
    bool has_thread;
    pthread_t thread;
    int ends[2];
};

static size_t held_error_count(const struct reader_thread *self) {
    return self->held_errors.size / sizeof(struct held_error);
}

static void report(void *context, const char *message) {
    struct reader_thread *self = context;
    if (self->holds_errors) {
        struct held_error held = {self->record_count + self->chunk.count,
                                  copy_text(message, strlen(message))};
        buffer_append(&self->held_errors, &held, sizeof held);
    } else {
        self->options.report(self->options.context, message);
    }
}

static void hint(void *context, const char *message) {
    const struct reader_thread *self = context;
    self->options.hint(self->options.context, message);
}

struct reader_thread *reader_thread_open(const struct reader_options *options, bool holds_errors) {
    struct reader_thread *self = allocate(1, sizeof *self);
    self->options = *options;
    self->holds_errors = holds_errors;
    self->idle_fd = -1;
    self->chunk.progress = -1;
    self->taken = &self->batches[0];
    return self;
}

static void close_ends(const struct reader_thread *self) {
    close(self->ends[MAIN_END]);
    close(self->ends[THREAD_END]);
}

void reader_thread_close(struct reader_thread *self) {
    if (self->has_thread) {
        shutdown(self->ends[MAIN_END], SHUT_RDWR);
        pthread_join(self->thread, NULL);
        close_ends(self);
    }
    for (size_t i = 0; i < held_error_count(self); i++) {
        free(((struct held_error *)self->held_errors.data)[i].message);
    }
    buffer_free(&self->held_errors);
    if (self->reader) {
        reader_close(self->reader);
    }
    batch_free(&self->batches[0]);
    batch_free(&self->batches[1]);
    free(self);
}

// Filling a batch

// False if the batch is full before the chunk is empty.
static bool add_chunk(struct reader_thread *self) {
    struct chunk *chunk = &self->chunk;
    struct batch *batch = self->filled;
    batch->blank_count += chunk->blank_count;
    batch->skipped_count += chunk->skipped_count;
    batch->error_count += self->holds_errors ? 0 : chunk->error_count;
    chunk->blank_count = chunk->skipped_count = chunk->error_count = 0;
    if (!batch->is_full) {
        self->taken_count = batch_add(batch, chunk, self->taken_count);
    }
    if (self->taken_count < chunk->count) {
        return false;
    }
    self->record_count += chunk->count;
    self->taken_count = chunk->count = 0;
    return true;
}

static void send_turn(int end) {
    while (send(end, "", 1, MSG_NOSIGNAL) < 0 && errno == EINTR) {
    }
}

// Hands the batch over, and waits for the next. False if the main thread has hung up.
static bool end_turn(struct reader_thread *self, int idle_fd) {
    char turn;
    self->idle_fd = idle_fd;
    send_turn(self->ends[THREAD_END]);
    return read(self->ends[THREAD_END], &turn, 1) == 1;
}

static bool take_chunk(void *context, struct chunk *chunk) {
    (void)chunk;
    struct reader_thread *self = context;
    while (!add_chunk(self) || self->filled->is_full) {
        if (!end_turn(self, -1)) {
            return false;
        }
    }
    return held_error_count(self) < MOST_HELD_ERRORS || end_turn(self, -1);
}

static bool pause_reader(void *context, int fd, size_t memory) {
    struct reader_thread *self = context;
    if (memory > self->input_memory || clock_steady() >= self->deadline) {
        self->input_memory = memory;
        return end_turn(self, -1);
    }
    bool has_paused = fd >= 0 && (self->pause_ms == 0 ||
                                  poll(&(struct pollfd){fd, POLLIN, 0}, 1, self->pause_ms) <= 0);
    return !has_paused || end_turn(self, fd);
}

static void *read_all(void *context) {
    struct reader_thread *self = context;
    bool is_good = reader_run(self->reader, &self->error);
    self->filled->is_last = true;
    self->filled->failure = is_good ? NULL : &self->error;
    self->idle_fd = -1;
    send_turn(self->ends[THREAD_END]);
    return NULL;
}

// Taking turns

static bool start_thread(struct reader_thread *self, const struct batch_shape *shape) {
    struct reader_options own = self->options;
    own.prints_table = shape->content == BATCH_WITH_TEXT && own.text == TEXT_WHOLE;
    own.context = self;
    own.report = report;
    own.hint = own.hint ? hint : NULL;
    own.take = take_chunk;
    own.pause = pause_reader;
    self->reader = reader_open(&own, &self->chunk);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, self->ends) != 0) {
        return fail_errno(&self->error, "cannot read the input");
    }
    self->has_thread = thread_start(&self->thread, read_all, self);
    if (!self->has_thread) {
        close_ends(self);
    }
    return self->has_thread ||
           fail(&self->error, "out of memory, or of threads, to read the input");
}

static bool is_bulk(const struct reader_thread *self) {
    return (self->flow_lines >= BULK_LINES || self->flow_size >= BULK_SIZE) && !self->holds_errors;
}

static void begin_turn(struct reader_thread *self, const struct batch_shape *shape,
                       int64_t patience) {
    self->deadline = clock_steady() + patience;
    self->pause_ms = is_bulk(self) ? (int)(patience / PAUSES_PER_PATIENCE / MILLISECOND) : 0;
    self->is_readers_turn = true;
    if (self->has_thread) {
        send_turn(self->ends[MAIN_END]);
    } else if (!start_thread(self, shape)) {
        self->is_readers_turn = false;
        self->filled->is_last = true;
        self->filled->failure = &self->error;
    }
}

static struct batch *other_batch(struct reader_thread *self) {
    return &self->batches[self->taken == self->batches];
}

int reader_thread_fd(const struct reader_thread *self) {
    return self->is_readers_turn ? self->ends[MAIN_END] : self->idle_fd;
}

struct batch *reader_thread_take(struct reader_thread *self, const struct batch_shape *shape,
                                 int64_t classify_time) {
    char turn;
    if (self->is_readers_turn) {
        self->is_readers_turn = recv(self->ends[MAIN_END], &turn, 1, MSG_DONTWAIT) != 1;
    } else {
        batch_free(other_batch(self));
        self->filled = self->taken;
        batch_reset(self->filled, shape);
        bool is_trickle = self->idle_fd >= 0 && !is_bulk(self);
        if (!is_trickle || !reader_take_arrived(self->reader) || !add_chunk(self)) {
            begin_turn(self, shape, MIN(MAX(classify_time, USUAL_PATIENCE), MOST_PATIENCE));
        }
    }
    if (self->is_readers_turn) {
        return NULL;
    }
    struct batch *batch = self->filled;
    if (batch != self->taken) {
        self->flow_lines = self->flow_size = 0; // it was read ahead
    }
    self->flow_lines += batch->work.count;
    self->flow_size += batch->ends[batch->work.count];
    batch->header = batch->work.count ? self->chunk.header : (struct span){0};
    batch->progress = self->chunk.progress;
    batch->input_memory = self->input_memory;
    return self->taken = batch;
}

void reader_thread_read_ahead(struct reader_thread *self, const struct batch_shape *shape) {
    if (is_bulk(self) && !self->taken->is_last && !self->taken->is_borrowed) {
        self->filled = other_batch(self);
        batch_reset(self->filled, shape);
        begin_turn(self, shape, USUAL_PATIENCE);
    }
}

void reader_thread_check_flow(struct reader_thread *self) {
    struct pollfd input = {self->is_readers_turn ? -1 : self->idle_fd, POLLIN, 0};
    if (input.fd >= 0 &&
        (self->taken->work.count < FEWEST_FLOWING_LINES || poll(&input, 1, 0) <= 0)) {
        self->flow_lines = self->flow_size = 0;
    }
}

uint64_t reader_thread_report_errors(struct reader_thread *self, uint64_t record_count) {
    struct held_error *held = (struct held_error *)self->held_errors.data;
    size_t count = 0;
    for (; count < held_error_count(self) && held[count].records_before < record_count; count++) {
        self->options.report(self->options.context, held[count].message);
        free(held[count].message);
    }
    if (count > 0) {
        self->held_errors.size -= count * sizeof *held;
        memmove(held, held + count, self->held_errors.size);
    }
    return count;
}
