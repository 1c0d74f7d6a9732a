// --pipe: a sink that writes the new lines to one command, and settles them all if that reads them
// and succeeds. The command is started afresh whenever the run may hold no more claims.
#include "base/signals.h"
#include "run/children.h"
#include "run/output.h"
#include "run/sink.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct pipe_sink {
    struct sink sink;
    struct run *run;
    struct children children;
    bool is_open; // a command was started, and its lines are neither settled nor given up
    struct output output;
    int reading_fd;       // kept, to learn what the command has left unread
    int status;           // once it has ended
    claim_handle *claims; // of the lines that it has been given, which the run counts as open
};

static bool start_command(struct pipe_sink *self, struct error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return fail_errno(error, "cannot make a pipe");
    }
    if (!children_start(&self->children, 0, self->run->options->command,
                        (struct streams){ends[0], -1}, error)) {
        close(ends[0]);
        close(ends[1]);
        return false;
    }
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    output_open(&self->output, self->run, ends[1]);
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
    const char *name = self->run->options->command[0];
    int unread = 0;
    ioctl(self->reading_fd, FIONREAD, &unread);
    if (self->status == 0 && unread == 0 && !has_more_lines) {
        return true;
    }
    self->run->counts->open_count = 0;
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
    struct run *run = self->run;
    children_pass_signal(&self->children); // before it can take the end of its input for a good one
    close(self->output.fd);
    output_close(&self->output);
    while (!has_ended(self)) {
        children_pass_signal(&self->children);
        run_linger(run, NULL, INT64_MAX);
    }
    bool ok = check_command(self, false, error) &&
              run_settle(run, self->claims, run->counts->open_count, error);
    run->counts->new_count += ok ? run->counts->open_count : 0;
    run->counts->open_count = 0;
    close(self->reading_fd);
    self->is_open = false;
    return ok;
}

// Several such runs on one filter would otherwise wait for each other's claims.
static bool must_restart(const struct pipe_sink *self) {
    return self->run->counts->open_count >= self->run->budget.claim_limit ||
           are_claims_scarce(&engine_mirror(self->run->engine)->open);
}

static bool tend(struct sink *sink, struct error *error) {
    struct pipe_sink *self = (struct pipe_sink *)sink;
    struct run *run = self->run;
    if (self->is_open && must_restart(self)) {
        if (!end_command(self, error) || !run_check(run, error) || !run_flush(run, error)) {
            return false;
        }
    }
    sink->room = (uint32_t)(run->budget.claim_limit - run->counts->open_count);
    return !self->is_open || !has_ended(self) || check_command(self, false, error);
}

static bool write_lines(struct pipe_sink *self, struct printing *printing, struct error *error) {
    bool ok = true;
    while (ok && printing->line < printing->end) {
        if (has_ended(self)) {
            return check_command(self, true, error);
        }
        uint32_t first = printing->line;
        ok = output_step(&self->output, printing, error);
        struct work lines = work_slice(&printing->batch->work, first, printing->line);
        for (uint32_t i = 0; i < lines.count; i++) {
            if (lines.claims[i] != NO_CLAIM) {
                self->claims[self->run->counts->open_count++] = lines.claims[i];
            }
        }
        run_count_duplicates(self->run, &lines);
    }
    return ok;
}

static bool deliver(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error) {
    struct pipe_sink *self = (struct pipe_sink *)sink;
    struct printing printing = {.work = &batch->work, .line = first, .end = end, .batch = batch};
    if (next_selected(&batch->work, VERDICT_NEW, first, end) == end) {
        struct work lines = work_slice(&batch->work, first, end);
        run_count_duplicates(self->run, &lines);
        return true;
    }
    if (!self->is_open && !start_command(self, error)) {
        return false;
    }
    return write_lines(self, &printing, error);
}

static void close_sink(struct sink *sink) {
    struct pipe_sink *self = (struct pipe_sink *)sink;
    struct error error;
    if (self->is_open && !end_command(self, &error)) {
        run_fail(self->run, &error);
    }
    pages_free(self->claims, sink->memory);
    free(self);
}

struct sink *pipe_sink_open(struct run *run) {
    struct pipe_sink *self = allocate(1, sizeof *self);
    self->sink = (struct sink){.tend = tend,
                               .deliver = deliver,
                               .close = close_sink,
                               .memory = MOST_HELD_CLAIMS * sizeof(claim_handle),
                               .may_be_slow = true};
    self->run = run;
    self->claims = pages_allocate(self->sink.memory);
    return &self->sink;
}
