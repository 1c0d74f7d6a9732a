#include "run/run.h"

#include "base/signals.h"
#include "run/coprocess.h"
#include "run/pump.h"

#include <sys/stat.h>
#include <unistd.h>

// Both filters' errors add up, and sizing leaves a fifth of the rate unspent.
#define SCRATCH_RATE_SHARE 0.125

// To search the journal's bytes for so many costs less than to replay it.
#define FEW_URLS 8

// A plain bitmap's verdicts depend on old and new bits together, so its scratch filter is a copy.
static bool open_scratch(struct run *run, struct filter *filter, struct error *error) {
    struct filter *scratch = &run->scratch_filter;
    *scratch = (struct filter){local_store_open(NULL, true, filter->store->retry),
                               .settings = filter->settings};
    scratch->settings.window = 0;
    scratch->settings.capacity = DEFAULT_CAPACITY;
    scratch->settings.error_rate *= filter->exists ? SCRATCH_RATE_SHARE : 1;
    bool ok = filter->exists && filter->settings.scheme != SCHEME_BLOCKED
                  ? filter_copy(filter, scratch, error)
                  : filter_create_scratch(scratch, error);
    run->scratch_engine = ok ? filter_start_engine(scratch, true, error) : NULL;
    return run->scratch_engine != NULL;
}

static bool open_engines(struct run *run, struct filter *filter, struct error *error) {
    const struct run_options *options = run->options;
    if (filter->exists) {
        size_t url_count = options->input.literal_count;
        filter->is_asked_little =
            options->task == TASK_LOOK && url_count > 0 && url_count <= FEW_URLS;
        run->engine = filter_start_engine(filter, task_writes(options->task), error);
        if (!run->engine) {
            return false;
        }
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
    struct run run = {options, &filter->settings, filter->store->retry->observer, .counts = counts};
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
    if (run.engine && task_writes(options->task) && !options->is_temporary) {
        leave(&run);
    }
    engine_close(run.engine);
    engine_close(run.scratch_engine);
    store_close(run.scratch_filter.store);
    *error = run.failure;
    return !run.has_failed;
}
