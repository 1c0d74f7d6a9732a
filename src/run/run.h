// The one pipeline behind filter, contains, explain, insert and forget:
//
//     reader_thread.h ---> batch.h ---> engine.h ---> a sink: output.c, exec.c or pipe.c
//          reads            lines       verdicts      delivers the selected lines, and settles them
//
// pump.c drives it. A coprocess (coprocess.h) has requests for its batches, and replies for its
// sink. What all of them share is in run.c: waiting without losing the lease, settling, counting
// and leaving.
#pragma once

#include "filter/filter.h"
#include "run/batch.h"
#include "run/budget.h"

// A line is counted once its fate is final, so after an early end the counts tell what was done.
struct counts {
    uint64_t new_count;
    uint64_t duplicate_count;
    uint64_t busy_count; // those of the duplicates that another process had only claimed
    uint64_t error_count;
    uint64_t blank_count;
    uint64_t open_count; // claims of commands or of a coprocess, in no other count yet
    double progress;     // from 0 to 1; negative if unknown
};

// Where the selected lines go. The last three need TASK_CLAIM.
enum destination {
    TO_NOWHERE,
    TO_OUTPUT,
    TO_EXPLANATION, // standard output gets every line, after its verdict
    TO_EXEC,
    TO_PIPE,
    TO_COPROCESS,
};

#define NO_MAX_COUNT UINT64_MAX
#define MAX_JOBS 512

struct run_options {
    enum task task;
    enum verdict selected; // VERDICT_NEW, or VERDICT_SEEN for every kind of duplicate
    enum destination destination;
    char *const *command; // for TO_EXEC and TO_PIPE
    unsigned job_count;
    int64_t job_delay;     // from the start of one to that of the next
    uint64_t max_count;    // of selected lines
    size_t memory;         // the most that the process may use
    bool is_temporary;     // the filter ends with the run
    int64_t idle_interval; // if not 0, the observer is called this often even when nothing happens
    struct reader_options input;
};

static inline char run_terminator(const struct run_options *options) {
    return options->input.null_terminated ? '\0' : '\n';
}

// The filter has been opened, and may be missing only for a task that does not write. Whatever
// ends the run, what was delivered is settled first, as far as the store allows.
bool run_stream(struct filter *filter, const struct run_options *options, struct counts *counts,
                struct error *error);

// The rest is for the files of this folder.

struct run {
    const struct run_options *options;
    const struct settings *settings;
    const struct observer *observer;
    struct counts *counts;
    struct engine *engine; // NULL if the filter does not exist

    // A dry run finds the repeats in its input by inserting its new lines here.
    struct filter scratch_filter;
    struct engine *scratch_engine;

    struct budget budget;
    bool has_hinted_at_memory;
    bool syncs_output; // it is a file, which must be on disk before its lines are settled
    bool has_failed;
    struct error failure;
};

// Notes a failure that ends the run. The first counts, unless it was only a signal.
void run_fail(struct run *run, const struct error *error);

// Fails if the run must end: for a signal, a failure that was noted, or a lack of memory.
bool run_check(struct run *run, struct error *error);

// Makes the budget for these demands and the engines' own, and gives the engines their share.
void run_share_memory(struct run *run, struct demands demands);

// As engine_classify(). In a dry run, the repeats of earlier lines are duplicates too.
bool run_classify(struct run *run, enum task task, enum scope scope, struct work *work,
                  struct error *error);

// Sleeps until `awaited` is ready (it may be NULL), a signal comes, a child ends or the steady
// clock reaches the deadline (INT64_MAX: never); or until the engine is due, which keeps the claims
// alive. It checks as above.
bool run_wait(struct run *run, struct pollfd *awaited, int64_t deadline, struct error *error);

// The same, for commands that are still running when the run ends: it only notes failures.
void run_linger(struct run *run);

// Before each delivery: checks, and then as engine_confirm() if the run claims.
bool run_confirm(struct run *run, struct work *undelivered, struct error *error);

// As engine_settle(), once the output is safe. Fails only if it is not. This only takes note:
// the next claim or tick sends it, or the end of the run.
bool run_settle(struct run *run, const claim_handle *claims, size_t count, struct error *error);

// As the engine's; but there is nothing to flush unless the run claims.
bool run_flush(struct run *run, struct error *error);
bool run_tick(struct run *run, struct error *error);

// Counts the work's duplicates, and returns how many of its lines are new.
uint32_t run_count_duplicates(struct run *run, const struct work *work);
void run_count_errors(struct run *run, uint64_t count);

// Where the selected lines of a batch go. A sink settles and counts each when its fate is final.
struct sink {
    // Attends to commands that have ended. It is called before each wait, and may be NULL.
    bool (*tend)(struct sink *sink, struct error *error);
    // Takes the classified lines from `first` up to `end`, of which at most `room` are new.
    bool (*deliver)(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error);
    // Waits for its commands, whatever has ended the run, and frees it. Tells run_fail().
    void (*close)(struct sink *sink);

    uint32_t room;    // how many new lines it can take now
    int64_t room_at;  // when it will have room without any command ending; or 0
    size_t memory;    // the most that it holds
    bool may_be_slow; // so that batches had better start small
};

struct sink *output_sink_open(struct run *run); // standard output, or nowhere
struct sink *exec_sink_open(struct run *run);   // a command for each line
struct sink *pipe_sink_open(struct run *run);   // the standard input of one command

// These do a run's work until its input ends. They tell run_fail() what else ends it.
void pump_input(struct run *run);
void coprocess_serve(struct run *run);
