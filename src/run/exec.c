#include "run/exec.h"

#include "base/signals.h"
#include "run/children.h"
#include "run/job.h"
#include "run/output.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

// A URL that failed is given up at once, for other workers and later runs. This run does not try
// it again, if it is among the first so many.
#define MOST_FAILED_URLS ((size_t)1 << 19)

// After a signal, a reader of the output that takes nothing for this long is not waited for.
#define LONGEST_STALL SECOND

#define DESCRIPTORS_PER_JOB 2
#define OTHER_DESCRIPTORS 64

struct exec_sink {
    struct sink sink;
    struct run *run;
    struct schedule *schedule; // or NULL
    struct children children;
    struct job *jobs; // one for each slot
    struct buffer arguments;
    int64_t next_start;    // the earliest, by the steady clock
    struct entries failed; // of which only the fingerprints are used
    struct rejects rejects;
    struct buffer succeeded; // claims that are to be settled together, which may take a sync

    bool holds_output; // of each job, until it ends
    struct output output;
    bool is_output_cut; // in the middle of a job's, so that no other may follow
};

bool exec_has_failed(const struct sink *sink, const struct digest *digest) {
    return entries_find(&((const struct exec_sink *)sink)->failed, digest->fingerprint, 0);
}

static bool note_failure(struct exec_sink *self, const struct job *job, const struct error *cause,
                         struct error *error) {
    struct run *run = self->run;
    engine_release(run->engine, &job->claim, 1);
    if (self->failed.count < MOST_FAILED_URLS) {
        entries_add(&self->failed, (struct entry){.fingerprint = job->fingerprint});
    }
    run_count_errors(run, 1);
    struct buffer message = {0};
    buffer_printf(&message, "%s:%" PRIu64 ": %s: %s", job->file_name, job->line_number,
                  cause->message, job->url);
    run->options->input.report(run->options->input.context, message.data);
    buffer_free(&message);
    return job_reject(job, &self->rejects, error);
}

static bool start_job(struct exec_sink *self, unsigned slot, struct span url, struct error *error) {
    struct job *job = &self->jobs[slot];
    struct error cause;
    if (!job_arguments(self->run->options->command, url, &self->arguments, &cause)) {
        return note_failure(self, job, &cause, error);
    }
    if (self->holds_output && !job_hold_output(job, error)) {
        return false;
    }
    int input_fd = job_open_input(job, error);
    if (input_fd < 0) {
        return false;
    }
    bool ok = children_start(&self->children, slot, (char **)self->arguments.data,
                             (struct streams){input_fd, job->output_fd}, error);
    if (!ok && errno == E2BIG) {
        fail(&cause, "the URL is too long for an argument");
        ok = note_failure(self, job, &cause, error);
    }
    close(input_fd);
    self->next_start = clock_steady() + self->run->options->job_delay;
    return ok;
}

static bool run_line(struct exec_sink *self, const struct batch *batch, uint32_t line,
                     struct error *error) {
    struct run *run = self->run;
    struct work work = work_slice(&batch->work, line, line + 1);
    if (work.verdicts[0] == VERDICT_NEW && exec_has_failed(&self->sink, work.digests)) {
        engine_release(run->engine, work.claims, 1);
        engine_count(run->engine, 1, 0);
        work.verdicts[0] = VERDICT_SEEN;
    }
    if (run_count_duplicates(run, &work) == 0) {
        return true;
    }
    unsigned slot = children_slot_of(&self->children, 0);
    bool ok = job_begin(&self->jobs[slot], batch, line, run_terminator(run->options), error) &&
              start_job(self, slot, batch->origins[line].url, error);
    if (!self->children.pids[slot]) {
        job_end(&self->jobs[slot]);
    } else if (self->schedule) {
        self->jobs[slot].site_number = schedule_note_start(self->schedule, clock_steady());
    }
    return ok;
}

static void update_room(struct exec_sink *self) {
    struct sink *sink = &self->sink;
    self->run->counts->open_count = self->children.count;
    sink->room = self->run->options->job_count - self->children.count;
    sink->room_at = 0;
    if (self->run->options->job_delay > 0 && sink->room > 0) {
        sink->room = clock_steady() >= self->next_start;
        sink->room_at = self->next_start;
    }
}

static bool deliver(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error) {
    struct exec_sink *self = (struct exec_sink *)sink;
    bool ok = true;
    for (uint32_t line = first; ok && line < end; line++) {
        struct work rest = work_slice(&batch->work, line, end);
        ok = (rest.verdicts[0] != VERDICT_NEW || run_confirm(self->run, &rest, error)) &&
             run_line(self, batch, line, error);
    }
    update_room(self);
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

static void pass_output_on(struct exec_sink *self, int fd, uint64_t size) {
    int64_t moved_at = clock_steady();
    for (uint64_t offset = 0; offset < size && !self->is_output_cut;) {
        struct pollfd room = {STDOUT_FILENO, POLLOUT, 0};
        children_pass_signal(&self->children);
        run_linger(self->run, &room, clock_steady() + LONGEST_STALL);
        uint64_t before = offset;
        struct error error;
        if (room.revents && !output_copy_some(&self->output, fd, &offset, size, &error)) {
            run_fail(self->run, &error);
            self->is_output_cut = true;
        }
        moved_at = offset > before ? clock_steady() : moved_at;
        self->is_output_cut |= signals_stop() && clock_steady() - moved_at >= LONGEST_STALL;
    }
    output_end_turn(&self->output);
}

// False if some of it is not written. The run then ends.
static bool write_output(struct exec_sink *self, const struct job *job) {
    struct stat file;
    if (job->output_fd < 0 || fstat(job->output_fd, &file) != 0 || file.st_size == 0) {
        return true;
    }
    pass_output_on(self, job->output_fd, (uint64_t)file.st_size);
    return !self->is_output_cut;
}

static bool settle_successes(struct exec_sink *self, struct error *error) {
    size_t count = self->succeeded.size / sizeof(claim_handle);
    bool ok =
        count == 0 || run_settle(self->run, (claim_handle *)self->succeeded.data, count, error);
    self->run->counts->new_count += ok ? count : 0;
    self->succeeded.size = 0;
    return ok;
}

static bool tend(struct sink *sink, struct error *error) {
    struct exec_sink *self = (struct exec_sink *)sink;
    bool ok = true;
    unsigned slot;
    for (int status; children_reap(&self->children, &slot, &status);) {
        struct job *job = &self->jobs[slot];
        if (self->schedule) {
            schedule_note_end(self->schedule, job->site_number);
        }
        bool is_written = write_output(self, job);
        if (status == 0 && is_written) {
            buffer_append(&self->succeeded, &job->claim, sizeof job->claim);
        } else if (status != 0 && !was_cut_short()) {
            struct error cause;
            fail_command(&cause, self->run->options->command[0], status);
            ok &= note_failure(self, job, &cause, error);
        }
        job_end(job);
        // The next job's output may wait for a slow reader.
        if (self->output.has_reader) {
            ok &= settle_successes(self, error);
        }
    }
    ok &= settle_successes(self, error);
    update_room(self);
    return ok;
}

static void close_sink(struct sink *sink) {
    struct exec_sink *self = (struct exec_sink *)sink;
    while (self->children.count > 0) {
        struct error error;
        if (!tend(sink, &error)) {
            run_fail(self->run, &error);
        }
        if (self->children.count > 0) {
            children_pass_signal(&self->children);
            run_linger(self->run, NULL, INT64_MAX);
        }
    }
    output_close(&self->output);
    free(self->jobs);
    buffer_free(&self->succeeded);
    buffer_free(&self->arguments);
    entries_free(&self->failed);
    buffer_free(&self->rejects.pending);
    free(self);
}

// Jobs that wrote to it at once would cut into each other's lines. On a terminal, it matters more
// to see them work.
static bool is_output_kept(void) {
    struct stat output;
    struct stat nothing;
    return !isatty(STDOUT_FILENO) &&
           !(fstat(STDOUT_FILENO, &output) == 0 && stat("/dev/null", &nothing) == 0 &&
             is_one_inode(&output, &nothing));
}

static void allow_descriptors(rlim_t count) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < count) {
        limit.rlim_cur = MIN(count, limit.rlim_max);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct sink *exec_sink_open(struct run *run, struct schedule *schedule) {
    const struct run_options *options = run->options;
    struct exec_sink *self = allocate(1, sizeof *self);
    size_t jobs_size = options->job_count * sizeof *self->jobs;
    self->sink = (struct sink){.tend = tend,
                               .deliver = deliver,
                               .close = close_sink,
                               .memory = jobs_size + entries_memory_for(MOST_FAILED_URLS),
                               .may_be_slow = true};
    self->run = run;
    self->schedule = schedule;
    self->jobs = allocate(options->job_count, sizeof *self->jobs);
    self->holds_output = options->job_count > 1 && is_output_kept();
    output_open(&self->output, run, STDOUT_FILENO);
    allow_descriptors(options->job_count * DESCRIPTORS_PER_JOB + OTHER_DESCRIPTORS);
    update_room(self);
    self->rejects = (struct rejects){options->input.rejects_path, options->input.rejects_fd,
                                     .terminator = run_terminator(options)};
    return &self->sink;
}
