#include "run/reader_thread.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

// Moves the reader's records into batches. One thread uses it at a time.

// Set the first four, leave the rest zero, and do not move it once it is open.
struct filler {
    struct reader_options options;
    bool holds_errors; // they are neither reported nor counted before filler_report_errors()
    void (*will_hold)(void *context, size_t bytes); // in place of that of the options
    void *context;

    struct reader *reader;
    enum reader_status status;
    struct error error; // after READER_FAILED
    struct chunk chunk;
    size_t taken_count;    // of the chunk's records
    uint64_t record_count; // before the chunk
    struct buffer held_errors;
};

bool filler_open(struct filler *filler, struct error *error);
void filler_close(struct filler *filler);

// Adds to the batch until it is full, the input ends or is silent for `pause_ms`, or a tenth of a
// second has passed. So it may add nothing.
void filler_fill(struct filler *filler, struct batch *batch, int pause_ms);

// What must become readable before there is more to add; -1 if there may be more now.
int filler_fd(const struct filler *filler);

// Reports the held errors that have fewer than `record_count` records before them, and counts them.
uint64_t filler_report_errors(struct filler *filler, uint64_t record_count);

#define LONGEST_FILL (100 * MILLISECOND)
#define MOST_HELD_ERRORS 1024

struct held_error {
    uint64_t records_before;
    char *message;
};

static size_t held_error_count(const struct filler *filler) {
    return filler->held_errors.size / sizeof(struct held_error);
}

static void report(void *context, const char *message) {
    struct filler *filler = context;
    if (filler->holds_errors) {
        struct held_error held = {filler->record_count + filler->chunk.count,
                                  copy_text(message, strlen(message))};
        buffer_append(&filler->held_errors, &held, sizeof held);
    } else {
        filler->options.report(filler->options.context, message);
    }
}

static void hint(void *context, const char *message) {
    const struct filler *filler = context;
    filler->options.hint(filler->options.context, message);
}

static void pass_will_hold(void *context, size_t bytes) {
    const struct filler *filler = context;
    filler->will_hold(filler->context, bytes);
}

bool filler_open(struct filler *filler, struct error *error) {
    struct reader_options own = filler->options;
    own.context = filler;
    own.report = report;
    own.hint = own.hint ? hint : NULL;
    own.will_hold = pass_will_hold;
    filler->status = READER_MORE;
    return (filler->reader = reader_open(&own, error));
}

void filler_close(struct filler *filler) {
    struct held_error *held = (struct held_error *)filler->held_errors.data;
    for (size_t i = 0; i < held_error_count(filler); i++) {
        free(held[i].message);
    }
    buffer_free(&filler->held_errors);
    reader_close(filler->reader);
}

static void take_records(struct filler *filler, struct batch *batch) {
    struct chunk *chunk = &filler->chunk;
    batch->blank_count += chunk->blank_count;
    batch->error_count += filler->holds_errors ? 0 : chunk->error_count;
    chunk->blank_count = chunk->error_count = 0;
    filler->taken_count = batch_add(batch, chunk, filler->taken_count);
    batch->is_last = filler->taken_count == chunk->count &&
                     (filler->status == READER_END || filler->status == READER_FAILED);
}

static bool has_paused(const struct filler *filler, int pause_ms) {
    struct pollfd input = {filler_fd(filler), POLLIN, 0};
    return input.fd >= 0 && (pause_ms == 0 || poll(&input, 1, pause_ms) <= 0);
}

void filler_fill(struct filler *filler, struct batch *batch, int pause_ms) {
    int64_t deadline = clock_steady() + LONGEST_FILL;
    take_records(filler, batch);
    for (bool goes_on = true; goes_on && !batch->is_full && !batch->is_last;) {
        filler->record_count += filler->chunk.count;
        filler->taken_count = 0;
        filler->status = reader_next(filler->reader, &filler->chunk, &filler->error);
        take_records(filler, batch);
        goes_on = !has_paused(filler, pause_ms) && clock_steady() < deadline &&
                  held_error_count(filler) < MOST_HELD_ERRORS;
    }
    batch->header = batch->work.count ? reader_header(filler->reader) : (struct span){0};
    batch->progress = reader_progress(filler->reader);
}

int filler_fd(const struct filler *filler) {
    bool is_idle = filler->status == READER_IDLE && filler->taken_count == filler->chunk.count;
    return is_idle ? reader_fd(filler->reader) : -1;
}

uint64_t filler_report_errors(struct filler *filler, uint64_t record_count) {
    struct held_error *held = (struct held_error *)filler->held_errors.data;
    size_t count = 0;
    for (; count < held_error_count(filler) && held[count].records_before < record_count; count++) {
        filler->options.report(filler->options.context, held[count].message);
        free(held[count].message);
    }
    if (count > 0) {
        filler->held_errors.size -= count * sizeof *held;
        memmove(held, held + count, filler->held_errors.size);
    }
    return count;
}

// Input is bulk once this much has come without a gap. It is well above a page's links.
#define BULK_LINES 4096
#define BULK_SIZE (2 * MIB)

// Smaller batches are taken for a trickle without a look at the input.
#define FEWEST_FLOWING_LINES 4

// In bulk, a writer that is only slow to be scheduled has not paused.
#define PAUSE_MS 1

// The threads take turns with the filler, and talk over a socket pair, which poll() can wait for.
// The main thread sends "go on". The other answers with the memory that the reader is about to
// hold, or with BATCH_IS_FILLED.
#define BATCH_IS_FILLED 0
enum {
    MAIN_END,
    THREAD_END
};

struct feeder {
    struct feeder_options options;
    struct filler filler;
    struct batch batches[FEEDER_BATCH_COUNT];
    struct batch *taken;
    struct batch *ahead; // the thread's, or NULL
    size_t flow_lines;   // since the last gap
    size_t flow_size;
    bool has_thread;
    pthread_t thread;
    int ends[2];
};

static void send_message(int fd, size_t message) {
    while (send(fd, &message, sizeof message, MSG_NOSIGNAL) < 0 && errno == EINTR) {
    }
}

// False once the main thread has hung up.
static bool await_turn(const struct feeder *feeder) {
    size_t message;
    return read(feeder->ends[THREAD_END], &message, sizeof message) == sizeof message;
}

static void *read_ahead(void *context) {
    struct feeder *feeder = context;
    while (await_turn(feeder)) {
        filler_fill(&feeder->filler, feeder->ahead, PAUSE_MS);
        send_message(feeder->ends[THREAD_END], BATCH_IS_FILLED);
    }
    return NULL;
}

static void will_hold(void *context, size_t bytes) {
    const struct feeder *feeder = context;
    if (feeder->ahead) {
        send_message(feeder->ends[THREAD_END], bytes);
        await_turn(feeder);
    } else {
        feeder->options.make_room(feeder->options.context, bytes);
    }
}

static void close_ends(const struct feeder *feeder) {
    close(feeder->ends[MAIN_END]);
    close(feeder->ends[THREAD_END]);
}

// Signals must reach the main thread, whose writes they are to interrupt.
static bool start_thread(struct feeder *feeder) {
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, feeder->ends) != 0) {
        return false;
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    feeder->has_thread = pthread_create(&feeder->thread, NULL, read_ahead, feeder) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!feeder->has_thread) {
        close_ends(feeder);
    }
    return feeder->has_thread;
}

struct feeder *feeder_open(const struct feeder_options *options, struct error *error) {
    struct feeder *feeder = allocate(1, sizeof *feeder);
    feeder->options = *options;
    feeder->taken = &feeder->batches[0];
    feeder->filler.options = options->input;
    feeder->filler.holds_errors = options->holds_errors;
    feeder->filler.will_hold = will_hold;
    feeder->filler.context = feeder;
    if (!filler_open(&feeder->filler, error)) {
        free(feeder);
        return NULL;
    }
    return feeder;
}

void feeder_close(struct feeder *feeder) {
    if (feeder->has_thread) {
        shutdown(feeder->ends[MAIN_END], SHUT_RDWR);
        pthread_join(feeder->thread, NULL);
        close_ends(feeder);
    }
    filler_close(&feeder->filler);
    for (size_t i = 0; i < FEEDER_BATCH_COUNT; i++) {
        batch_free(&feeder->batches[i]);
    }
    free(feeder);
}

int feeder_fd(const struct feeder *feeder) {
    return feeder->ahead ? feeder->ends[MAIN_END] : filler_fd(&feeder->filler);
}

static bool take_from_thread(struct feeder *feeder) {
    size_t message;
    if (recv(feeder->ends[MAIN_END], &message, sizeof message, MSG_DONTWAIT) != sizeof message) {
        return false;
    }
    if (message != BATCH_IS_FILLED) {
        feeder->options.make_room(feeder->options.context, message);
        send_message(feeder->ends[MAIN_END], 0);
        return false;
    }
    feeder->taken = feeder->ahead;
    feeder->ahead = NULL;
    feeder->flow_lines = feeder->flow_size = 0;
    return true;
}

static bool should_read_ahead(const struct feeder *feeder) {
    return (feeder->flow_lines >= BULK_LINES || feeder->flow_size >= BULK_SIZE) &&
           !feeder->taken->is_last && !feeder->taken->is_borrowed && !feeder->options.holds_errors;
}

struct batch *feeder_take(struct feeder *feeder, const struct batch_shape *shape) {
    if (!feeder->ahead) {
        batch_reset(feeder->taken, shape);
        filler_fill(&feeder->filler, feeder->taken, 0);
    } else if (!take_from_thread(feeder)) {
        return NULL;
    }
    struct batch *batch = feeder->taken;
    feeder->flow_lines += batch->work.count;
    feeder->flow_size += batch->ends[batch->work.count];
    // Without a second thread, the first does all the reading.
    if (should_read_ahead(feeder) && (feeder->has_thread || start_thread(feeder))) {
        feeder->ahead = &feeder->batches[batch == feeder->batches];
        batch_reset(feeder->ahead, shape);
        send_message(feeder->ends[MAIN_END], 0);
    }
    return batch;
}

void feeder_check_flow(struct feeder *feeder) {
    struct pollfd input = {feeder->ahead ? -1 : filler_fd(&feeder->filler), POLLIN, 0};
    if (input.fd >= 0 &&
        (feeder->taken->work.count < FEWEST_FLOWING_LINES || poll(&input, 1, 0) <= 0)) {
        feeder->flow_lines = feeder->flow_size = 0;
    }
}

uint64_t feeder_report_errors(struct feeder *feeder, uint64_t record_count) {
    return feeder->options.holds_errors ? filler_report_errors(&feeder->filler, record_count) : 0;
}

size_t feeder_batch_memory(const struct feeder *feeder) {
    return feeder->batches[0].memory_size + feeder->batches[1].memory_size;
}

bool feeder_result(const struct feeder *feeder, struct error *error) {
    return feeder->filler.status != READER_FAILED ||
           fail(error, "%s", feeder->filler.error.message);
}
