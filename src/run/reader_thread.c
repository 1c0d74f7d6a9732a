#include "run/reader_thread.h"

#include "base/clock.h"
#include "base/threads.h"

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
    struct reader *reader;
    enum reader_status status;
    struct error error; // after READER_FAILED
    struct chunk chunk;
    size_t taken_count;    // of the chunk's records
    uint64_t record_count; // before the chunk
    struct buffer held_errors;

    struct batch batches[2];
    struct batch *taken;
    struct batch *ahead; // while it is the second thread's turn; or else NULL
    size_t flow_lines;   // since the last gap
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
    self->status = READER_MORE;
    self->taken = &self->batches[0];
    struct reader_options own = *options;
    own.context = self;
    own.report = report;
    own.hint = options->hint ? hint : NULL;
    self->reader = reader_open(&own);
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
    reader_close(self->reader);
    batch_free(&self->batches[0]);
    batch_free(&self->batches[1]);
    free(self);
}

// Filling a batch

// What must become readable before there are more records; -1 if there may be more now.
static int input_fd(const struct reader_thread *self) {
    bool is_idle = self->status == READER_IDLE && self->taken_count == self->chunk.count;
    return is_idle ? self->chunk.fd : -1;
}

static bool has_paused(const struct reader_thread *self, int64_t pause) {
    struct pollfd input = {input_fd(self), POLLIN, 0};
    return input.fd >= 0 && (pause == 0 || poll(&input, 1, (int)(pause / MILLISECOND)) <= 0);
}

static void take_records(struct reader_thread *self, struct batch *batch) {
    struct chunk *chunk = &self->chunk;
    batch->blank_count += chunk->blank_count;
    batch->error_count += self->holds_errors ? 0 : chunk->error_count;
    batch->skipped_count += chunk->skipped_count;
    chunk->blank_count = chunk->skipped_count = chunk->error_count = 0;
    self->taken_count = batch_add(batch, chunk, self->taken_count);
    batch->is_last = self->taken_count == chunk->count &&
                     (self->status == READER_END || self->status == READER_FAILED);
}

static void fill(struct reader_thread *self, struct batch *batch, int64_t patience, bool is_bulk) {
    int64_t deadline = clock_steady() + patience;
    size_t input_memory = self->chunk.memory;
    take_records(self, batch);
    while (!batch->is_full && !batch->is_last) {
        self->record_count += self->chunk.count;
        self->taken_count = 0;
        self->status = reader_next(self->reader, &self->chunk, &self->error);
        take_records(self, batch);
        if (self->chunk.memory != input_memory || held_error_count(self) >= MOST_HELD_ERRORS ||
            has_paused(self, is_bulk ? patience / PAUSES_PER_PATIENCE : 0) ||
            clock_steady() >= deadline) {
            break;
        }
    }
    batch->header = batch->work.count ? self->chunk.header : (struct span){0};
    batch->progress = self->chunk.progress;
    batch->input_memory = self->chunk.memory;
    batch->failure = batch->is_last && self->status == READER_FAILED ? &self->error : NULL;
}

// Taking turns

static void hand_turn_over(int end) {
    while (send(end, "", 1, MSG_NOSIGNAL) < 0 && errno == EINTR) {
    }
}

// It ends when the main thread hangs up.
static void *fill_in_turn(void *context) {
    struct reader_thread *self = context;
    for (char turn; read(self->ends[THREAD_END], &turn, 1) == 1;) {
        fill(self, self->ahead, USUAL_PATIENCE, true);
        hand_turn_over(self->ends[THREAD_END]);
    }
    return NULL;
}

static bool start_thread(struct reader_thread *self) {
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, self->ends) != 0) {
        return false;
    }
    self->has_thread = thread_start(&self->thread, fill_in_turn, self);
    if (!self->has_thread) {
        close_ends(self);
    }
    return self->has_thread;
}

static bool is_bulk(const struct reader_thread *self) {
    return (self->flow_lines >= BULK_LINES || self->flow_size >= BULK_SIZE) && !self->holds_errors;
}

static struct batch *other_batch(struct reader_thread *self) {
    return &self->batches[self->taken == self->batches];
}

int reader_thread_fd(const struct reader_thread *self) {
    return self->ahead ? self->ends[MAIN_END] : input_fd(self);
}

struct batch *reader_thread_take(struct reader_thread *self, const struct batch_shape *shape,
                                 int64_t classify_time) {
    char turn;
    if (!self->ahead) {
        batch_free(other_batch(self));
        batch_reset(self->taken, shape);
        int64_t patience = MIN(MAX(classify_time, USUAL_PATIENCE), MOST_PATIENCE);
        fill(self, self->taken, patience, is_bulk(self));
    } else if (recv(self->ends[MAIN_END], &turn, 1, MSG_DONTWAIT) == 1) {
        self->taken = self->ahead;
        self->ahead = NULL;
        self->flow_lines = self->flow_size = 0;
    } else {
        return NULL;
    }
    self->flow_lines += self->taken->work.count;
    self->flow_size += self->taken->ends[self->taken->work.count];
    return self->taken;
}

// Where no thread can be started, the first does all the reading.
void reader_thread_read_ahead(struct reader_thread *self, const struct batch_shape *shape) {
    if (is_bulk(self) && !self->taken->is_last && !self->taken->is_borrowed &&
        (self->has_thread || start_thread(self))) {
        self->ahead = other_batch(self);
        batch_reset(self->ahead, shape);
        hand_turn_over(self->ends[MAIN_END]);
    }
}

void reader_thread_check_flow(struct reader_thread *self) {
    struct pollfd input = {self->ahead ? -1 : input_fd(self), POLLIN, 0};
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
