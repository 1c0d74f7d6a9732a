// --exec: a sink that runs a command for each new line, and settles the line if that succeeds.
#include "base/signals.h"
#include "input/rejects.h"
#include "run/children.h"
#include "run/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

// What a line needs while its command runs, when its batch may be gone.
struct job {
    claim_handle claim;
    uint64_t fingerprint;
    const char *file_name;
    uint64_t line_number;
    char url[1024]; // for a message; a longer one is cut

    // The record with its terminator. A long one lies in a scratch file.
    size_t record_size;
    char record[PIPE_BUF];
    int record_fd; // or -1
};

#define ARGUMENT_LIMIT (128 * KIB) // Linux's, with the NUL
#define PLACEHOLDER "{}"

static bool has_end_of_options(char *const *command) {
    for (char *const *word = command + 1; *word && strcmp(*word, PLACEHOLDER) != 0; word++) {
        if (strcmp(*word, "--") == 0) {
            return true;
        }
    }
    return false;
}

static bool check_url(char *const *command, struct span url, struct error *error) {
    if (url.size >= ARGUMENT_LIMIT) {
        return fail(error, "the URL is too long for an argument");
    }
    if (memchr(url.data, '\0', url.size)) {
        return fail(error, "the URL holds a NUL, which an argument cannot");
    }
    return !span_starts_with(url, "-") || has_end_of_options(command) ||
           fail(error, "the URL begins with '-' like an option; put -- before it in the command");
}

// Fills `arguments` with those of the command for this URL, and a NULL; they point into it and into
// the command. Fails, with the cause alone, if the URL could not be passed as plain text.
static bool job_arguments(char *const *command, struct span url, struct buffer *arguments,
                          struct error *error) {
    if (!check_url(command, url, error)) {
        return false;
    }
    size_t count = 0;
    while (command[count]) {
        count++;
    }
    size_t list_size = (count + 2) * sizeof(char *);
    arguments->size = 0;
    char **words = buffer_extend(arguments, list_size + url.size + 1);
    char *text = arguments->data + list_size;
    *(char *)mempcpy(text, url.data, url.size) = '\0';
    bool is_placed = false;
    for (size_t i = 0; i < count; i++) {
        bool is_placeholder = i > 0 && strcmp(command[i], PLACEHOLDER) == 0;
        words[i] = is_placeholder ? text : command[i];
        is_placed |= is_placeholder;
    }
    words[count] = is_placed ? NULL : text;
    words[count + 1] = NULL;
    return true;
}

static bool job_begin(struct job *job, const struct batch *batch, uint32_t line, char terminator,
                      struct error *error) {
    job->claim = batch->work.claims[line];
    job->fingerprint = batch->work.digests[line].fingerprint;
    job->record_fd = -1;
    job->file_name = batch->origins[line].file_name;
    job->line_number = batch->origins[line].line;
    struct span url = batch->origins[line].url;
    size_t shown = MIN(url.size, sizeof job->url - sizeof "...");
    snprintf(job->url, sizeof job->url, "%.*s%s", (int)shown, url.data,
             shown < url.size ? "..." : "");
    struct span text = batch_line(batch, line);
    job->record_size = text.size + 1;
    if (job->record_size <= sizeof job->record) {
        *(char *)mempcpy(job->record, text.data, text.size) = terminator;
        return true;
    }
    job->record_fd = open_scratch_file();
    return (job->record_fd >= 0 && write_all_at(job->record_fd, text.data, text.size, 0) &&
            write_all_at(job->record_fd, &terminator, 1, text.size)) ||
           fail_errno(error, "cannot keep a long record in $TMPDIR");
}

// An empty pipe always has room for PIPE_BUF bytes.
static int open_filled_pipe(const struct job *job) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return -1;
    }
    bool ok = write_all(ends[1], job->record, job->record_size);
    close(ends[1]);
    if (!ok) {
        close(ends[0]);
    }
    return ok ? ends[0] : -1;
}

// A descriptor that holds the whole record already, so that nobody has to wait for the command to
// read it. -1 on failure.
static int job_open_input(const struct job *job, struct error *error) {
    int fd = job->record_fd < 0 ? open_filled_pipe(job) : fcntl(job->record_fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        fail_errno(error, "cannot make the command's input");
    }
    return fd;
}

static bool job_reject(const struct job *job, struct rejects *rejects, struct error *error) {
    size_t size = job->record_size - 1;
    if (job->record_fd < 0) {
        rejects_add_piece(rejects, (struct span){job->record, size});
    }
    for (size_t done = 0; job->record_fd >= 0 && done < size;) {
        char piece[16 * KIB];
        ssize_t count = read_all_at(job->record_fd, piece, MIN(sizeof piece, size - done), done);
        if (count <= 0) {
            return fail(error, "cannot read a long record back from $TMPDIR");
        }
        rejects_add_piece(rejects, (struct span){piece, (size_t)count});
        done += (size_t)count;
    }
    rejects_add(rejects, span_of(""));
    return rejects_flush(rejects, error);
}

static void job_end(struct job *job) {
    if (job->record_fd >= 0) {
        close(job->record_fd);
    }
}

// A URL that failed is given up at once, for other workers and later runs. This run does not try
// it again, if it is among the first so many.
#define MOST_FAILED_URLS ((size_t)1 << 19)

struct exec_sink {
    struct sink sink;
    struct run *run;
    struct children children;
    struct job *jobs; // one for each slot
    struct buffer arguments;
    int64_t next_start;    // the earliest, by the steady clock
    struct entries failed; // of which only the fingerprints are used
    struct rejects rejects;
};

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
    self->next_start = clock_steady() + self->run->options->job_delay;
    return ok;
}

static bool run_line(struct exec_sink *self, const struct batch *batch, uint32_t line,
                     struct error *error) {
    struct run *run = self->run;
    struct work work = work_slice(&batch->work, line, line + 1);
    if (work.verdicts[0] == VERDICT_NEW &&
        entries_find(&self->failed, work.digests->fingerprint, 0)) {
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

static bool tend(struct sink *sink, struct error *error) {
    struct exec_sink *self = (struct exec_sink *)sink;
    struct buffer succeeded = {0}; // to be settled together, which may take a sync
    bool ok = true;
    unsigned slot;
    for (int status; children_reap(&self->children, &slot, &status);) {
        struct job *job = &self->jobs[slot];
        if (status == 0) {
            buffer_append(&succeeded, &job->claim, sizeof job->claim);
        } else if (!was_cut_short()) {
            struct error cause;
            fail_command(&cause, self->run->options->command[0], status);
            ok &= note_failure(self, job, &cause, error);
        }
        job_end(job);
    }
    size_t count = succeeded.size / sizeof(claim_handle);
    bool is_settled =
        count == 0 || run_settle(self->run, (claim_handle *)succeeded.data, count, error);
    self->run->counts->new_count += is_settled ? count : 0;
    buffer_free(&succeeded);
    update_room(self);
    return ok && is_settled;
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
            run_linger(self->run);
        }
    }
    free(self->jobs);
    buffer_free(&self->arguments);
    entries_free(&self->failed);
    rejects_finish(&self->rejects);
    free(self);
}

struct sink *exec_sink_open(struct run *run) {
    const struct run_options *options = run->options;
    struct exec_sink *self = allocate(1, sizeof *self);
    size_t jobs_size = options->job_count * sizeof *self->jobs;
    self->sink = (struct sink){.tend = tend,
                               .deliver = deliver,
                               .close = close_sink,
                               .memory = jobs_size + entries_memory_for(MOST_FAILED_URLS),
                               .may_be_slow = true};
    self->run = run;
    self->jobs = allocate(options->job_count, sizeof *self->jobs);
    update_room(self);
    self->rejects = (struct rejects){options->input.rejects_path, options->input.rejects_fd,
                                     .terminator = run_terminator(options)};
    return &self->sink;
}
