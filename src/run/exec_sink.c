#include "base/memory.h"
#include "base/signals.h"
#include "run/children.h"
#include "run/digest_set.h"
#include "run/job.h"
#include "run/sink.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

// A URL that failed is given up at once, for other workers and later runs. This run does not try
// it again, if it is among the first so many.
#define MOST_FAILED_URLS ((size_t)1 << 19)

struct exec_sink {
    struct sink sink;
    struct worker *worker;
    struct children children;
    struct job *jobs; // one for each slot
    struct buffer arguments;
    struct line_list succeeded; // and not yet settled
    struct digest_set failed;
    struct rejects rejects;
};

static bool note_failure(struct exec_sink *self, const struct job *job, const struct error *cause,
                         struct error *error) {
    struct worker *worker = self->worker;
    engine_release(worker->engines.main, &job->line.work);
    if (self->failed.count < MOST_FAILED_URLS) {
        digest_set_add(&self->failed, job->line.work.digests[0]);
    }
    worker_count_errors(worker, 1);
    struct buffer message = {0};
    buffer_printf(&message, "%s:%" PRIu64 ": %s", job->file_name, job->line_number, cause->message);
    worker->options->input.report(worker->options->input.context, message.data);
    buffer_free(&message);
    return job_reject(job, &self->rejects, error);
}

static bool start_job(struct exec_sink *self, unsigned slot, struct span url, struct error *error) {
    struct job *job = &self->jobs[slot];
    struct error cause;
    if (!job_arguments(self->worker->options->command, url, &self->arguments, &cause)) {
        return note_failure(self, job, &cause, error);
    }
    int input_fd = job_open_input(job, error);
    if (input_fd < 0) {
        return false;
    }
    bool ok = children_start(&self->children, slot, (char **)self->arguments.data, input_fd, error);
    if (!ok && errno == E2BIG) {
        fail(&cause, "the URL is too long for an argument");
        ok = note_failure(self, job, &cause, error);
    }
    close(input_fd);
    return ok;
}

static bool run_line(struct exec_sink *self, const struct batch *batch, uint32_t line,
                     struct error *error) {
    struct worker *worker = self->worker;
    struct work work = batch_slice(batch, line, line + 1);
    if (work.verdicts[0] == VERDICT_NEW && digest_set_has(&self->failed, work.digests[0])) {
        engine_release(worker->engines.main, &work);
        engine_count(worker->engines.main, 1, 0);
        work.verdicts[0] = VERDICT_SEEN;
    }
    if (worker_count_duplicates(worker, &work) == 0) {
        return true;
    }
    unsigned slot = children_free_slot(&self->children);
    bool ok = job_begin(&self->jobs[slot], batch, line, run_terminator(worker->options), error) &&
              start_job(self, slot, batch->origins[line].url, error);
    if (!self->children.pids[slot]) {
        job_end(&self->jobs[slot]);
    }
    return ok;
}

static bool deliver(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error) {
    struct exec_sink *self = (struct exec_sink *)sink;
    bool ok = true;
    for (uint32_t line = first; ok && line < end; line++) {
        struct work rest = batch_slice(batch, line, end);
        ok = (rest.verdicts[0] != VERDICT_NEW || worker_confirm(self->worker, &rest, error)) &&
             run_line(self, batch, line, error);
    }
    sink->room = self->children.slot_count - self->children.count;
    return ok;
}

// A command that fails after a signal, or once the output has lost its reader, was cut short. That
// is no fault of its line, and would befall all the others.
static bool was_cut_short(void) {
    struct pollfd output = {STDOUT_FILENO, 0, 0};
    if (poll(&output, 1, 0) > 0 && (output.revents & POLLERR)) {
        signals_note_closed_pipe();
    }
    return signals_stop();
}

static bool end_job(struct exec_sink *self, struct job *job, int status, struct error *error) {
    bool ok = true;
    if (status == 0) {
        line_list_add(&self->succeeded, &job->line.work, 0);
    } else if (!was_cut_short()) {
        struct error cause;
        fail_command(&cause, self->worker->options->command[0], status);
        ok = note_failure(self, job, &cause, error);
    }
    job_end(job);
    return ok;
}

static bool tend(struct sink *sink, struct error *error) {
    struct exec_sink *self = (struct exec_sink *)sink;
    bool ok = true;
    unsigned slot;
    for (int status; children_reap(&self->children, &slot, &status);) {
        ok &= end_job(self, &self->jobs[slot], status, error);
    }
    struct work *succeeded = &self->succeeded.work;
    bool is_settled = worker_settle(self->worker, succeeded, error);
    self->worker->counts->new_count += is_settled ? succeeded->count : 0;
    succeeded->count = 0;
    sink->room = self->children.slot_count - self->children.count;
    return ok && is_settled;
}

static void close_sink(struct sink *sink) {
    struct exec_sink *self = (struct exec_sink *)sink;
    while (self->children.count > 0) {
        struct error error;
        if (!tend(sink, &error)) {
            worker_fail(self->worker, &error);
        }
        if (self->children.count > 0) {
            children_wait(&self->children, self->worker);
        }
    }
    for (unsigned slot = 0; slot < self->children.slot_count; slot++) {
        line_list_free(&self->jobs[slot].line);
    }
    free(self->jobs);
    children_free(&self->children);
    buffer_free(&self->arguments);
    line_list_free(&self->succeeded);
    digest_set_free(&self->failed);
    rejects_finish(&self->rejects);
    free(self);
}

struct sink *exec_sink_open(struct worker *worker) {
    const struct run_options *options = worker->options;
    struct exec_sink *self = allocate(1, sizeof *self);
    size_t jobs_size = options->job_count * sizeof *self->jobs;
    self->sink = (struct sink){.tend = tend,
                               .deliver = deliver,
                               .close = close_sink,
                               .room = options->job_count,
                               .memory = jobs_size + DIGEST_SET_MEMORY(MOST_FAILED_URLS),
                               .may_be_slow = true};
    self->worker = worker;
    children_init(&self->children, options->job_count);
    self->jobs = allocate(options->job_count, sizeof *self->jobs);
    for (unsigned slot = 0; slot < options->job_count; slot++) {
        self->jobs[slot].line.settings = worker->engines.settings;
        self->jobs[slot].record_fd = -1;
    }
    self->succeeded.settings = worker->engines.settings;
    rejects_init(&self->rejects, options->input.rejects_path, options->input.rejects_fd,
                 run_terminator(options));
    return &self->sink;
}
