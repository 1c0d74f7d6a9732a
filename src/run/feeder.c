#include "run/feeder.h"

#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define LONGEST_BATCH_AGE (100 * MILLISECOND)

// A writer that is only slow to be scheduled has not paused.
#define PAUSE_MS 1

// The threads talk over a socket pair: poll() can wait for that and the input at once, a signal
// interrupts it, and closing it stops the feeder wherever it waits.
enum {
    MAIN_END,
    FEEDER_END
};

struct feeder {
    struct reader *reader;
    struct reader_options caller;
    const struct settings *settings;
    int ends[2];
    pthread_t thread;

    // The feeder thread's own.
    struct batch *spares[FEEDER_BATCH_COUNT];
    size_t spare_count;
    bool is_granted;
    struct chunk chunk;
    size_t taken_count;
    enum reader_status status;
    struct error error;
};

static void send_delivery(int fd, struct delivery delivery) {
    while (send(fd, &delivery, sizeof delivery, MSG_NOSIGNAL) < 0 && errno == EINTR) {
    }
}

// False once the main thread has hung up.
static bool receive(struct feeder *feeder) {
    struct delivery delivery;
    if (read(feeder->ends[FEEDER_END], &delivery, sizeof delivery) != sizeof delivery) {
        return false;
    }
    if (delivery.batch) {
        feeder->spares[feeder->spare_count++] = delivery.batch;
    } else {
        feeder->is_granted = true;
    }
    return true;
}

static bool await_spares(struct feeder *feeder, size_t count) {
    while (feeder->spare_count < count) {
        if (!receive(feeder)) {
            return false;
        }
    }
    return true;
}

static void will_hold(void *context, size_t bytes) {
    struct feeder *feeder = context;
    feeder->is_granted = false;
    send_delivery(feeder->ends[FEEDER_END], (struct delivery){.input_memory = bytes});
    while (!feeder->is_granted && receive(feeder)) {
    }
}

static void report(void *context, const char *message) {
    const struct feeder *feeder = context;
    feeder->caller.report(feeder->caller.context, message);
}

enum wait_result {
    INPUT_IS_READY,
    INPUT_PAUSES,
    MAIN_HUNG_UP
};

static enum wait_result wait_for_input(struct feeder *feeder, int timeout_ms) {
    bool is_idle = feeder->status == READER_IDLE;
    struct pollfd waits[] = {{feeder->ends[FEEDER_END], POLLRDHUP, 0},
                             {is_idle ? reader_fd(feeder->reader) : -1, POLLIN, 0}};
    int ready_count = poll(waits, COUNT_OF(waits), is_idle ? timeout_ms : 0);
    return waits[0].revents          ? MAIN_HUNG_UP
           : is_idle && !ready_count ? INPUT_PAUSES
                                     : INPUT_IS_READY;
}

static void take_records(struct feeder *feeder, struct batch *batch) {
    struct chunk *chunk = &feeder->chunk;
    batch->blank_count += chunk->blank_count;
    batch->error_count += chunk->error_count;
    chunk->blank_count = chunk->error_count = 0;
    feeder->taken_count += batch_add(batch, feeder->settings, chunk->records + feeder->taken_count,
                                     chunk->count - feeder->taken_count);
    batch->is_last = feeder->taken_count == chunk->count &&
                     (feeder->status == READER_END || feeder->status == READER_FAILED);
}

// False if the main thread has hung up.
static bool fill(struct feeder *feeder, struct batch *batch) {
    int64_t deadline = INT64_MAX;
    for (take_records(feeder, batch); !batch->is_full && !batch->is_last;
         take_records(feeder, batch)) {
        int64_t now = clock_steady();
        if (deadline == INT64_MAX &&
            (batch->line_count || batch->blank_count || batch->error_count)) {
            deadline = now + LONGEST_BATCH_AGE;
        }
        if (now >= deadline) {
            break;
        }
        // While records flow, the batch fills soon enough without a look at the main thread.
        if (feeder->status == READER_IDLE || feeder->chunk.count == 0) {
            enum wait_result result = wait_for_input(feeder, deadline == INT64_MAX ? -1 : PAUSE_MS);
            if (result != INPUT_IS_READY) {
                return result == INPUT_PAUSES;
            }
        }
        feeder->status = reader_next(feeder->reader, &feeder->chunk, &feeder->error);
        feeder->taken_count = 0;
    }
    return true;
}

static void *feed(void *context) {
    struct feeder *feeder = context;
    for (size_t needed = 1; await_spares(feeder, needed);) {
        struct batch *batch = feeder->spares[--feeder->spare_count];
        if (!fill(feeder, batch)) {
            break;
        }
        batch->header = batch->line_count ? reader_header(feeder->reader) : (struct span){0};
        batch->progress = reader_progress(feeder->reader);
        needed = batch->is_borrowed ? FEEDER_BATCH_COUNT : 1;
        bool is_last = batch->is_last;
        send_delivery(feeder->ends[FEEDER_END], (struct delivery){.batch = batch});
        if (is_last) {
            break;
        }
    }
    return NULL;
}

// Signals must reach the main thread, whose writes they are to interrupt.
static bool start_thread(struct feeder *feeder) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&feeder->thread, NULL, feed, feeder);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return errno == 0;
}

static void free_feeder(struct feeder *feeder) {
    for (size_t i = 0; i < COUNT_OF(feeder->ends); i++) {
        if (feeder->ends[i] >= 0) {
            close(feeder->ends[i]);
        }
    }
    if (feeder->reader) {
        reader_close(feeder->reader);
    }
    free(feeder);
}

struct feeder *feeder_start(const struct reader_options *options, const struct settings *settings,
                            struct error *error) {
    struct feeder *feeder = allocate(1, sizeof *feeder);
    feeder->caller = *options;
    feeder->settings = settings;
    feeder->ends[MAIN_END] = feeder->ends[FEEDER_END] = -1;
    feeder->status = READER_MORE;

    struct reader_options own = *options;
    own.key.normal_form = settings->normal_form;
    own.key.ignored_params = settings->ignored_params;
    own.context = feeder;
    own.report = report;
    own.will_hold = will_hold;
    if ((feeder->reader = reader_open(&own, error))) {
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, feeder->ends) == 0 &&
            start_thread(feeder)) {
            return feeder;
        }
        fail_errno(error, "cannot start reading");
    }
    free_feeder(feeder);
    return NULL;
}

void feeder_give(struct feeder *feeder, struct batch *batch) {
    send_delivery(feeder->ends[MAIN_END], (struct delivery){.batch = batch});
}

void feeder_grant(struct feeder *feeder) {
    feeder_give(feeder, NULL);
}

bool feeder_take(struct feeder *feeder, int timeout_ms, struct delivery *delivery) {
    int fd = feeder->ends[MAIN_END];
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) > 0 &&
           read(fd, delivery, sizeof *delivery) == sizeof *delivery;
}

bool feeder_result(const struct feeder *feeder, struct error *error) {
    if (feeder->status == READER_FAILED) {
        return fail(error, "%s", feeder->error.message);
    }
    return true;
}

void feeder_stop(struct feeder *feeder) {
    shutdown(feeder->ends[MAIN_END], SHUT_RDWR);
    pthread_join(feeder->thread, NULL);
    free_feeder(feeder);
}
