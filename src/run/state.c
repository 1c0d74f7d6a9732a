#include "run/state.h"

#include "base/signals.h"
#include "base/units.h"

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

static struct quantity memory_option(size_t size) {
    bool is_in_gib = size >= 1024 * MIB;
    struct quantity option;
    snprintf(option.text, sizeof option.text, "--memory %zu%c", size / MIB / (is_in_gib ? 1024 : 1),
             is_in_gib ? 'G' : 'M');
    return option;
}

static void hint_at_memory(struct run *run) {
    const struct reader_options *input = &run->options->input;
    size_t better = run->budget.better_memory;
    bool is_long =
        run->counts->new_count + run->counts->duplicate_count >= LINES_BEFORE_MEMORY_HINT;
    if (better > 0 && is_long && input->hint && !run->has_hinted_at_memory) {
        struct error hint;
        fail(&hint, "the filter does not fit in this run's memory; %s would make it faster",
             memory_option(better).text);
        input->hint(input->context, hint.message);
        run->has_hinted_at_memory = true;
    }
}

static void add_demands(struct engine_demands *demands, struct engine *engine) {
    const struct mirror *mirror = engine_mirror(engine);
    const struct segment *segments[] = {&mirror->open, &mirror->sealed};
    for (size_t i = 0; i < COUNT_OF(segments); i++) {
        const struct segment *segment = segments[i];
        demands->segment_entries =
            MAX(demands->segment_entries, segment->entries.count - segment->carried_count);
        demands->claim_count = MAX(demands->claim_count, segment_claim_count(segment));
    }
    demands->count++;
    demands->filter_size += engine_cache(engine)->size;
    demands->cache_memory += cache_memory(engine_cache(engine));
    demands->own_claim_count += mirror->claims.open_count;
    demands->is_shared |= mirror->open.live_worker_count > 1;
}

static void make_budget(void *context) {
    struct run *run = context;
    struct engine *engines[] = {run->engine, run->scratch_engine};
    struct engine_demands demands = {0};
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (engines[i]) {
            add_demands(&demands, engines[i]);
        }
    }
    run->budget = budget_plan(run->options->memory, run->settings, &run->demands, &demands);
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (engines[i]) {
            double share = (double)(engine_cache(engines[i])->size + MIB) /
                           (double)(demands.filter_size + demands.count * MIB);
            engine_set_limits(engines[i], (struct fold_limits){run->budget.segment_entries, 0},
                              (size_t)((double)run->budget.copy_size * share));
        }
    }
    if (run->budget.needed_memory) {
        struct error error;
        fail(&error,
             "this run needs %s: its input takes %s, beside %zu claims that are open in the "
             "filter; nothing is lost, so give that and run it again",
             memory_option(run->budget.needed_memory).text,
             size_text(run->demands.other_memory).text, demands.claim_count);
        run_fail(run, &error);
    }
}

void run_share_memory(struct run *run, struct demands demands) {
    run->demands = demands;
    make_budget(run);
    hint_at_memory(run);
}

bool run_start_engine(struct run *run, bool writes, struct error *error) {
    engine_close(run->engine);
    run->engine = filter_start_engine(run->filter, writes, error);
    run->writes = writes && run->engine;
    if (run->engine) {
        engine_watch_growth(run->engine, make_budget, run);
        make_budget(run);
    }
    return run->engine != NULL;
}

bool run_classify(struct run *run, enum task task, enum scope scope, struct work *work,
                  struct error *error) {
    if (task_writes(task) && !run->writes && !run_start_engine(run, true, error)) {
        return false;
    }
    if (!run->engine) {
        memset(work->verdicts, VERDICT_NEW, work->count);
    } else if (!engine_classify(run->engine, task, scope, work, error)) {
        return false;
    }
    if (!run->scratch_engine) {
        return true;
    }
    memset(work->absent_since, 0, work->count * sizeof *work->absent_since); // of another cache
    return engine_classify(run->scratch_engine, TASK_INSERT, SCOPE_NEW, work, error);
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
