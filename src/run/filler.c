#include "run/filler.h"

#include "base/clock.h"
#include "base/memory.h"

#include <poll.h>
#include <stdlib.h>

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

static void will_hold(void *context, size_t bytes) {
    const struct filler *filler = context;
    filler->will_hold(filler->context, bytes);
}

bool filler_open(struct filler *filler, struct error *error) {
    struct reader_options own = filler->options;
    own.context = filler;
    own.report = report;
    own.hint = own.hint ? hint : NULL;
    own.will_hold = will_hold;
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
