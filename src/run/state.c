#include "run/state.h"

#include "base/signals.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

// A run is long enough for a hint at --memory once it has done this many lines.
#define LINES_BEFORE_MEMORY_HINT 1000000

static bool makes_claims(const struct run *run) {
    return run->options->task == TASK_CLAIM;
}

void run_fail(struct run *run, const struct error *error) {
    if (!run->has_failed || run->failure.kind == ERROR_INTERRUPTED) {
        run->failure = *error;
        run->has_failed = true;
    }
}

bool run_check(struct run *run, struct error *error) {
    if (run->has_failed) {
        *error = run->failure;
        return false;
    }
    if (!observer_check(run->observer, error)) {
        return false;
    }
    return !memory_is_short() || fail(error, "out of memory");
}

static void hint_at_memory(struct run *run) {
    const struct reader_options *input = &run->options->input;
    size_t better = run->budget.better_memory;
    bool is_long =
        run->counts->new_count + run->counts->duplicate_count >= LINES_BEFORE_MEMORY_HINT;
    if (better > 0 && is_long && input->hint && !run->has_hinted_at_memory) {
        bool is_in_gib = better >= 1024 * MIB;
        char hint[128];
        snprintf(
            hint, sizeof hint,
            "the filter does not fit in this run's memory; --memory %zu%c would make it faster",
            better / MIB / (is_in_gib ? 1024 : 1), is_in_gib ? 'G' : 'M');
        input->hint(input->context, hint);
        run->has_hinted_at_memory = true;
    }
}

void run_share_memory(struct run *run, struct demands demands) {
    struct engine *engines[] = {run->engine, run->scratch_engine};
    size_t wanted[COUNT_OF(engines)];
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        wanted[i] = engines[i] ? engine_wanted_memory(engines[i]) + MIB : 0;
        demands.engine_memory += wanted[i];
    }
    demands.task = run->options->task;
    const struct segment *open = run->engine ? &engine_mirror(run->engine)->open : NULL;
    demands.other_claims = open ? less_by(open->held_count, run->counts->open_count) : 0;
    demands.is_shared = open && open->live_worker_count > 1;
    run->budget = budget_plan(run->options->memory, run->settings, &demands);
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (engines[i]) {
            double share = (double)wanted[i] / (double)demands.engine_memory;
            engine_set_memory(engines[i], (size_t)((double)run->budget.engine_limit * share));
        }
    }
    hint_at_memory(run);
}

bool run_classify(struct run *run, enum task task, enum scope scope, struct work *work,
                  struct error *error) {
    if (!run->engine) {
        memset(work->verdicts, VERDICT_NEW, work->count);
    } else if (!engine_classify(run->engine, task, scope, work, error)) {
        return false;
    }
    return !run->scratch_engine ||
           engine_classify(run->scratch_engine, TASK_INSERT, SCOPE_NEW, work, error);
}

// Only one of the engines writes, and the other has nothing to do between calls.
static struct engine *ticking_engine(const struct run *run) {
    return run->scratch_engine ? run->scratch_engine : run->engine;
}

bool run_tick(struct run *run, struct error *error) {
    return !ticking_engine(run) || engine_tick(ticking_engine(run), error);
}

// True if the engine is then due.
static bool sleep_until_due(const struct run *run, struct pollfd *awaited, int64_t deadline) {
    int64_t due = ticking_engine(run) ? engine_next_tick(ticking_engine(run)) : INT64_MAX;
    if (run->options->idle_interval) {
        deadline = MIN(deadline, clock_steady() + run->options->idle_interval);
    }
    signals_wait(awaited, MIN(due, deadline));
    return due != INT64_MAX && clock_steady() >= due;
}

bool run_wait(struct run *run, struct pollfd *awaited, int64_t deadline, struct error *error) {
    // A signal that came before an earlier wait would not end this one.
    if (!run_check(run, error)) {
        return false;
    }
    bool is_due = sleep_until_due(run, awaited, deadline);
    return run_check(run, error) && (!is_due || run_tick(run, error));
}

void run_linger(struct run *run, struct pollfd *awaited, int64_t deadline) {
    bool was_stopped = signals_stop();
    bool is_due = sleep_until_due(run, awaited, deadline);
    struct error error;
    if (!observer_check(run->observer, &error)) {
        run_fail(run, &error);
    }
    // A new signal must first reach the commands. One that has must not keep the lease from being
    // renewed.
    bool has_new_signal = !was_stopped && signals_stop();
    signals_defer_stop(was_stopped);
    if (is_due && !has_new_signal && !run_tick(run, &error)) {
        run_fail(run, &error);
    }
    signals_defer_stop(false);
}

bool run_confirm(struct run *run, struct work *undelivered, struct error *error) {
    if (!run_check(run, error)) {
        return false;
    }
    return !makes_claims(run) || engine_confirm(run->engine, undelivered, error);
}

bool run_settle(struct run *run, const claim_handle *claims, size_t count, struct error *error) {
    // EINVAL is from a file that cannot be synced, as in /proc.
    while (run->syncs_output && fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL) {
        if (errno != EINTR) {
            return fail_output(error);
        }
    }
    engine_settle(run->engine, claims, count);
    return true;
}

bool run_flush(struct run *run, struct error *error) {
    return !makes_claims(run) || engine_flush(run->engine, error);
}

uint32_t run_count_duplicates(struct run *run, const struct work *work) {
    uint32_t new_count = work_count_verdicts(work, VERDICT_NEW);
    run->counts->duplicate_count += work->count - new_count;
    run->counts->busy_count += work_count_verdicts(work, VERDICT_BUSY);
    return new_count;
}

void run_count_errors(struct run *run, uint64_t count) {
    run->counts->error_count += count;
    if (count > 0 && task_writes(run->options->task)) {
        engine_count(run->engine, 0, count);
    }
}

bool check_forgetting(const struct settings *settings, struct error *error) {
    return settings->scheme == SCHEME_BLOCKED ||
           fail(error,
                "forget cannot work with --scheme %s: URLs share its bits, and the Python script "
                "would not see an exception",
                scheme_name(settings->scheme));
}

bool fail_output(struct error *error) {
    if (errno == EPIPE) {
        signals_note_closed_pipe();
        return fail_as(error, ERROR_INTERRUPTED, "the output was closed");
    }
    return fail(error, "cannot write to standard output: %s", strerror(errno));
}
