#include "run/run.h"

#include "base/clock.h"
#include "base/signals.h"
#include "run/feeder.h"
#include "run/judges.h"
#include "run/output.h"

#include <sys/param.h>

#define TICK (200 * MILLISECOND)

// Claimed lines are kept from other workers, so a batch is about a second of the consumer's work:
// it starts small, and grows while the consumer keeps up.
#define FEWEST_LINES 256
#define FIRST_LINES_WITHOUT_READER 8192
#define GROWTH_FACTOR 4

struct run {
    const struct run_options *options;
    struct counts *counts;
    struct retry *retry;
    struct judges judges;
    struct feeder *feeder;
    struct batch batches[FEEDER_BATCH_COUNT];
    struct output output;
    bool has_printed_header;
    uint64_t wanted_lines;
    size_t input_memory;
};

static bool writes(const struct run *run) {
    return task_writes(run->options->task);
}

static bool may_go_on(struct run *run, struct error *error) {
    run->retry->observer.tick(run->retry->observer.context);
    return retry_check_signals(run->retry, error);
}

static struct budget share_memory(struct run *run) {
    struct demands demands = {.input_memory = run->input_memory};
    for (size_t i = 0; i < FEEDER_BATCH_COUNT; i++) {
        demands.batch_memory += run->batches[i].memory_size;
    }
    return judges_share_memory(&run->judges, demands);
}

static void recycle(struct run *run, struct batch *batch) {
    uint32_t most_lines = share_memory(run).line_limit;
    run->wanted_lines = MIN(run->wanted_lines, most_lines);
    batch_reset(batch, run->judges.settings, (uint32_t)run->wanted_lines,
                (size_t)most_lines * BATCH_MEMORY_PER_LINE + MIB);
    feeder_give(run->feeder, batch);
}

static void pace(struct run *run, const struct batch *batch, int64_t printing_time) {
    uint64_t lines_a_second = (uint64_t)(batch->line_count * SECOND / MAX(printing_time, 1));
    if (batch->is_full) {
        run->wanted_lines *= GROWTH_FACTOR;
    }
    if (printing_time > SECOND / 10) {
        run->wanted_lines = MIN(run->wanted_lines, MAX(lines_a_second, FEWEST_LINES));
    }
}

static void count_lines(struct run *run, const struct batch *batch, uint32_t first, uint32_t end) {
    uint32_t new_count = 0;
    for (uint32_t line = first; line < end; line++) {
        new_count += batch->work.verdicts[line];
    }
    run->counts->new_count += new_count;
    run->counts->duplicate_count += end - first - new_count;
}

// A claim is kept alive, and what is printed of it is settled, for as long as the output takes.
static bool may_print(struct run *run, const struct batch *batch, uint32_t line,
                      struct error *error) {
    struct engine *engine = run->judges.engine;
    bool ok = may_go_on(run, error);
    while (ok && writes(run) && engine_is_renewal_due(engine)) {
        engine_mark_printed(engine, line);
        ok = engine_renew(engine, &batch->work, error) && may_go_on(run, error);
    }
    return ok;
}

static bool print_lines(struct run *run, const struct batch *batch, uint32_t *line,
                        struct error *error) {
    enum verdict verdict = run->options->printed_verdict;
    bool ok = true;
    while (ok && *line < batch->line_count && (ok = may_print(run, batch, *line, error))) {
        uint32_t first = *line;
        if (batch->header.size > 0 && !run->has_printed_header &&
            memchr(batch->work.verdicts, (int)verdict, batch->line_count)) {
            ok = output_line(&run->output, batch->header, &run->has_printed_header, error);
        } else {
            ok = output_lines(&run->output, batch, verdict, line, error);
        }
        count_lines(run, batch, first, *line);
    }
    return ok;
}

static bool deliver_lines(struct run *run, const struct batch *batch, struct error *error) {
    uint32_t line = 0;
    bool ok = true;
    int64_t start = clock_steady();
    if (run->options->prints) {
        signals_tick(writes(run) ? MIN(engine_settle_interval(run->judges.engine), TICK) : TICK);
        ok = print_lines(run, batch, &line, error);
        signals_tick(0);
    } else {
        line = batch->line_count;
        count_lines(run, batch, 0, line);
    }
    if (writes(run)) {
        engine_mark_printed(run->judges.engine, line);
    }
    pace(run, batch, clock_steady() - start);
    return ok;
}

static bool handle(struct run *run, struct batch *batch, struct error *error) {
    run->counts->blank_count += batch->blank_count;
    run->counts->error_count += batch->error_count;
    run->counts->progress = batch->progress;
    if (writes(run)) {
        engine_count_errors(run->judges.engine, batch->error_count);
    }
    return judges_decide(&run->judges, batch, error) && deliver_lines(run, batch, error);
}

// Settling rides on the next batch's commit if one is ready, and otherwise goes at once.
static struct batch *next_batch(struct run *run, struct error *error) {
    for (bool is_settled = !writes(run); may_go_on(run, error);) {
        struct delivery delivery;
        if (!feeder_take(run->feeder, is_settled ? TICK / MILLISECOND : 0, &delivery)) {
            if (!is_settled && !engine_release(run->judges.engine, error)) {
                break;
            }
            is_settled = true;
        } else if (delivery.batch) {
            return delivery.batch;
        } else {
            run->input_memory = delivery.input_memory;
            share_memory(run);
            feeder_grant(run->feeder);
        }
    }
    return NULL;
}

static bool pump(struct run *run, struct error *error) {
    for (size_t i = 0; i < FEEDER_BATCH_COUNT; i++) {
        recycle(run, &run->batches[i]);
    }
    for (struct batch *batch; (batch = next_batch(run, error)) && handle(run, batch, error);) {
        if (batch->is_last) {
            return feeder_result(run->feeder, error);
        }
        recycle(run, batch);
    }
    return false;
}

// A store that is lost or damaged would only make the user wait for the same answer again.
static bool finish(struct run *run, bool ok, struct error *error) {
    if (!writes(run) || (!ok && (error->kind == ERROR_TRANSIENT || error->kind == ERROR_DAMAGED))) {
        return ok;
    }
    struct engine *engine = run->judges.engine;
    struct store *store = run->judges.filter->store;
    struct error later;
    bool is_first_failure = ok || error->kind == ERROR_INTERRUPTED;
    if (engine_release(engine, &later) && engine_tidy(engine, &later) &&
        store->operations->flush(store, &later)) {
        return ok;
    }
    if (is_first_failure) {
        *error = later;
    }
    return false;
}

bool run_stream(struct filter *filter, const struct run_options *options, struct counts *counts,
                struct error *error) {
    struct run run = {.options = options, .counts = counts, .retry = filter->retry};
    output_open(&run.output, options->input.null_terminated ? '\0' : '\n');
    bool starts_small =
        options->input.literal_count > 0 || (options->prints && run.output.has_reader);
    run.wanted_lines = starts_small ? FEWEST_LINES : FIRST_LINES_WITHOUT_READER;

    bool ok = judges_open(&run.judges, filter, options->task, error) &&
              (run.feeder = feeder_start(&options->input, run.judges.settings, error));
    if (ok) {
        ok = pump(&run, error);
        feeder_stop(run.feeder);
    }
    output_close(&run.output);
    for (size_t i = 0; i < FEEDER_BATCH_COUNT; i++) {
        batch_free(&run.batches[i]);
    }
    ok = run.feeder && finish(&run, ok, error);
    judges_close(&run.judges);
    return ok;
}
