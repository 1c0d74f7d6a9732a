#include "run/run.h"

#include "base/signals.h"
#include "filter/copy.h"
#include "run/coprocess.h"
#include "run/pump.h"

#include <sys/stat.h>
#include <unistd.h>

// A plain bitmap's verdicts depend on old and new bits together, so its scratch filter is a copy.
static bool open_scratch(struct run *run, struct filter *filter, struct error *error) {
    struct filter *scratch = &run->scratch_filter;
    *scratch = (struct filter){local_store_open(NULL, true, filter->store->retry),
                               .settings = filter->settings};
    scratch->settings.window = 0;
    bool is_bitmap = filter->settings.scheme != SCHEME_BLOCKED;
    scratch->settings.key_bits = is_bitmap ? 0 : MAX_KEY_BITS; // so that it adds next to no errors
    bool ok = filter->exists && is_bitmap ? filter_copy(filter, scratch, error)
                                          : filter_create(scratch, error);
    run->scratch_engine = ok ? filter_start_engine(scratch, true, error) : NULL;
    return run->scratch_engine != NULL;
}

static bool open_engines(struct run *run, struct filter *filter, struct error *error) {
    const struct run_options *options = run->options;
    // A coprocess may only ask, and so upgrades a filter only at its first request that writes.
    bool may_only_ask = options->destination == TO_COPROCESS && is_upgrade_due(&filter->settings);
    if (filter->exists &&
        !run_start_engine(run, task_writes(options->task) && !may_only_ask, error)) {
        return false;
    }
    bool is_dry = options->task == TASK_PREVIEW && options->destination != TO_EXPLANATION;
    return !is_dry || open_scratch(run, filter, error);
}

// Sends what was settled, and gives up all other claims.
static void leave(struct run *run) {
    struct error error;
    signals_defer_stop(engine_has_unsent_lines(run->engine));
    bool ok = engine_leave(run->engine, &error);
    signals_defer_stop(false);
    if (!ok || (!run->has_failed && !engine_tidy(run->engine, &error))) {
        run_fail(run, &error);
    }
}

bool run_stream(struct filter *filter, const struct run_options *options, struct counts *counts,
                struct error *error) {
    struct run run = {options, &filter->settings, filter->store->retry->observer, counts,
                      .filter = filter};
    struct stat output;
    run.syncs_output = options->task == TASK_CLAIM && !options->is_temporary &&
                       fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
    if (!open_engines(&run, filter, error)) {
        run_fail(&run, error);
    } else if (options->destination == TO_COPROCESS) {
        coprocess_serve(&run);
    } else {
        pump_input(&run);
    }
    if (run.writes && !options->is_temporary) {
        leave(&run);
    }
    engine_close(run.engine);
    engine_close(run.scratch_engine);
    store_close(run.scratch_filter.store);
    *error = run.failure;
    return !run.has_failed;
}
