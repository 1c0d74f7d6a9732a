#include "run/worker.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/signals.h"
#include "run/output.h"

#include <sys/param.h>

#define MOST_UNSENT_LINES 32768

static bool claims(const struct worker *worker) {
    return worker->options->task == TASK_CLAIM;
}

// Takes the result of each call of the engine.
static bool note(struct worker *worker, bool ok, const struct error *error) {
    if (!ok) {
        worker->has_engine_failed = true;
        worker->is_store_lost = error->kind == ERROR_TRANSIENT || error->kind == ERROR_DAMAGED;
    }
    return ok;
}

bool worker_open(struct worker *worker, const struct filter *filter,
                 const struct run_options *options, struct counts *counts, struct error *error) {
    *worker = (struct worker){
        .options = options, .observer = filter->store->retry->observer, .counts = counts};
    worker->syncs_output = claims(worker) && !options->is_temporary && standard_output_is_file();
    return engines_open(&worker->engines, filter, options->task, error);
}

void worker_fail(struct worker *worker, const struct error *error) {
    if (!worker->has_failed || worker->failure.kind == ERROR_INTERRUPTED) {
        worker->failure = *error;
        worker->has_failed = true;
    }
}

static void leave(struct worker *worker) {
    struct engine *engine = worker->engines.main;
    struct error error;
    signals_defer_stop(engine_has_unsent_lines(engine));
    bool ok = engine_leave(engine, &error);
    signals_defer_stop(false);
    if (!ok || (!worker->has_failed && !engine_tidy(engine, &error))) {
        worker_fail(worker, &error);
    }
}

bool worker_close(struct worker *worker, struct error *error) {
    // A store that is lost or damaged would only make the user wait for the same answer again.
    if (worker->engines.main && task_writes(worker->options->task) && !worker->is_store_lost &&
        !worker->options->is_temporary) {
        leave(worker);
    }
    engines_close(&worker->engines);
    if (worker->has_failed) {
        *error = worker->failure;
    }
    return !worker->has_failed;
}

bool worker_classify(struct worker *worker, enum task task, const struct work *work,
                     struct error *error) {
    return note(worker, engines_classify(&worker->engines, task, work, error), error);
}

bool worker_classify_some(struct worker *worker, enum task task, struct work *work,
                          struct error *error) {
    if (!task_writes(task)) {
        return worker_classify(worker, task, work, error);
    }
    uint32_t count = work->count;
    bool ok = engine_classify_some(worker->engines.main, task, work, &count, error);
    work->count = count;
    return note(worker, ok, error);
}

bool worker_claim_new(struct worker *worker, const struct work *work, struct error *error) {
    return note(worker, engines_claim_new(&worker->engines, work, error), error);
}

bool worker_check(struct worker *worker, struct error *error) {
    if (worker->has_failed) {
        *error = worker->failure;
        return false;
    }
    return observer_check(worker->observer, error) &&
           (!memory_is_short() || fail(error, "out of memory"));
}

// True if the engine is then due.
static bool sleep_until_due(const struct worker *worker, struct pollfd *awaited) {
    int64_t due = worker->has_engine_failed ? INT64_MAX : engines_next_tick(&worker->engines);
    int64_t interval = worker->options->idle_interval;
    signals_wait(awaited, interval ? MIN(due, clock_steady() + interval) : due);
    return due != INT64_MAX && clock_steady() >= due;
}

bool worker_wait(struct worker *worker, struct pollfd *awaited, struct error *error) {
    // A signal that came before an earlier wait would not end this one.
    if (!worker_check(worker, error)) {
        return false;
    }
    bool is_due = sleep_until_due(worker, awaited);
    return worker_check(worker, error) && (!is_due || worker_tick(worker, error));
}

void worker_linger(struct worker *worker) {
    // A signal that has been acted on must not keep the lease from being renewed.
    bool was_stopped = signals_stop();
    bool is_due = sleep_until_due(worker, NULL);
    struct error error;
    if (!observer_check(worker->observer, &error)) {
        worker_fail(worker, &error);
    }
    signals_defer_stop(was_stopped);
    if (is_due && was_stopped == (signals_stop() != 0) && !worker_tick(worker, &error)) {
        worker_fail(worker, &error);
    }
    signals_defer_stop(false);
}

bool worker_confirm(struct worker *worker, const struct work *undelivered, struct error *error) {
    return worker_check(worker, error) &&
           (!claims(worker) ||
            note(worker, engine_confirm(worker->engines.main, undelivered, error), error));
}

bool worker_settle(struct worker *worker, const struct work *delivered, struct error *error) {
    if (!claims(worker) || delivered->count == 0 ||
        !memchr(delivered->verdicts, VERDICT_NEW, delivered->count)) {
        return true;
    }
    if (worker->syncs_output && !standard_output_sync(error)) {
        return false;
    }
    engine_settle(worker->engines.main, delivered);
    return true;
}

bool worker_settle_many(struct worker *worker, const struct work *delivered, struct error *error) {
    for (uint32_t first = 0; first < delivered->count; first += MOST_UNSENT_LINES) {
        struct error failure;
        signals_defer_stop(true);
        if (first > 0 && !worker->has_engine_failed && !worker_flush(worker, &failure)) {
            worker_fail(worker, &failure);
        }
        signals_defer_stop(false);
        uint32_t end = MIN(first + MOST_UNSENT_LINES, delivered->count);
        struct work part = work_slice(delivered, worker->engines.settings, first, end);
        if (!worker_settle(worker, &part, error)) {
            return false;
        }
    }
    return true;
}

bool worker_flush(struct worker *worker, struct error *error) {
    return !claims(worker) || note(worker, engine_flush(worker->engines.main, error), error);
}

bool worker_tick(struct worker *worker, struct error *error) {
    return note(worker, engines_tick(&worker->engines, error), error);
}

uint32_t worker_count_duplicates(struct worker *worker, const struct work *work) {
    uint32_t new_count = 0;
    uint32_t busy_count = 0;
    for (uint32_t line = 0; line < work->count; line++) {
        new_count += work->verdicts[line] == VERDICT_NEW;
        busy_count += work->verdicts[line] == VERDICT_BUSY;
    }
    worker->counts->duplicate_count += work->count - new_count;
    worker->counts->busy_count += busy_count;
    return new_count;
}

void worker_count_errors(struct worker *worker, uint64_t count) {
    worker->counts->error_count += count;
    if (count > 0 && task_writes(worker->options->task)) {
        engine_count(worker->engines.main, 0, count);
    }
}
