#include "base/memory.h"
#include "base/signals.h"
#include "run/children.h"
#include "run/printer.h"
#include "run/sink.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LINES_PER_COMMAND 1000000

struct pipe_sink {
    struct sink sink;
    struct worker *worker;
    struct children children;
    bool is_open; // a command was started, and its lines are neither settled nor given up
    struct printer printer;
    int reading_fd; // kept, to learn what the command has left unread
    int status;     // once it has ended
    struct line_list written;
};

static bool start_command(struct pipe_sink *self, struct error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return fail_errno(error, "cannot make a pipe");
    }
    if (!children_start(&self->children, 0, self->worker->options->command, ends[0], error)) {
        close(ends[0]);
        close(ends[1]);
        return false;
    }
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    printer_open(&self->printer, self->worker, ends[1]);
    self->reading_fd = ends[0];
    self->is_open = true;
    return true;
}

static bool has_ended(struct pipe_sink *self) {
    unsigned slot;
    int status;
    if (children_reap(&self->children, &slot, &status)) {
        self->status = status;
    }
    return self->children.count == 0;
}

// For a command that has ended.
static bool check_command(struct pipe_sink *self, bool has_more_lines, struct error *error) {
    const char *name = self->worker->options->command[0];
    int unread = 0;
    ioctl(self->reading_fd, FIONREAD, &unread);
    if (self->status == 0 && unread == 0 && !has_more_lines) {
        return true;
    }
    self->written.work.count = 0;
    if (signals_stop()) {
        return fail_as(error, ERROR_INTERRUPTED, "interrupted");
    }
    if (self->status == 0) {
        fail(error, "'%s' did not read all of its input", name);
    } else {
        fail_command(error, name, self->status);
    }
    return error_append(error, "; none of the lines that it was given is remembered");
}

static bool end_command(struct pipe_sink *self, struct error *error) {
    struct worker *worker = self->worker;
    children_pass_signal(&self->children); // before it can take the end of its input for a good one
    close(self->printer.output.fd);
    printer_close(&self->printer);
    while (!has_ended(self)) {
        children_wait(&self->children, worker);
    }
    bool ok =
        check_command(self, false, error) && worker_settle_many(worker, &self->written.work, error);
    worker->counts->new_count += ok ? self->written.work.count : 0;
    self->written.work.count = 0;
    close(self->reading_fd);
    self->is_open = false;
    return ok;
}

static bool tend(struct sink *sink, struct error *error) {
    struct pipe_sink *self = (struct pipe_sink *)sink;
    return !self->is_open || !has_ended(self) || check_command(self, false, error);
}

static bool write_lines(struct pipe_sink *self, struct printing *printing, struct error *error) {
    bool ok = true;
    while (ok && printing->line < printing->end) {
        if (has_ended(self)) {
            return check_command(self, true, error);
        }
        uint32_t first = printing->line;
        ok = printer_step(&self->printer, printing, error);
        struct work lines = batch_slice(printing->batch, first, printing->line);
        line_list_add_new(&self->written, &lines);
        worker_count_duplicates(self->worker, &lines);
    }
    return ok;
}

static bool deliver(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error) {
    struct pipe_sink *self = (struct pipe_sink *)sink;
    struct printing printing = {.work = &batch->work, .line = first, .end = end, .batch = batch};
    if (next_selected(&batch->work, VERDICT_NEW, first, end) == end) {
        struct work lines = batch_slice(batch, first, end);
        worker_count_duplicates(self->worker, &lines);
        return true;
    }
    bool ok = (self->is_open || start_command(self, error)) && write_lines(self, &printing, error);
    // Several such runs on one filter would otherwise wait for each other's claims.
    if (ok && (self->written.work.count == LINES_PER_COMMAND ||
               engine_are_claims_scarce(self->worker->engines.main))) {
        ok = end_command(self, error) && worker_check(self->worker, error) &&
             worker_flush(self->worker, error);
    }
    sink->room = LINES_PER_COMMAND - self->written.work.count;
    return ok;
}

static void close_sink(struct sink *sink) {
    struct pipe_sink *self = (struct pipe_sink *)sink;
    struct error error;
    if (self->is_open && !end_command(self, &error)) {
        worker_fail(self->worker, &error);
    }
    line_list_free(&self->written);
    children_free(&self->children);
    free(self);
}

struct sink *pipe_sink_open(struct worker *worker) {
    struct pipe_sink *self = allocate(1, sizeof *self);
    const struct settings *settings = worker->engines.settings;
    self->sink = (struct sink){.tend = tend,
                               .deliver = deliver,
                               .close = close_sink,
                               .room = LINES_PER_COMMAND,
                               .memory = line_list_memory(settings, LINES_PER_COMMAND),
                               .may_be_slow = true};
    self->worker = worker;
    self->written.settings = settings;
    children_init(&self->children, 1);
    return &self->sink;
}
