#include "run/run.h"

#include "base/clock.h"
#include "base/memory.h"
#include "run/coprocess.h"
#include "run/reader_thread.h"
#include "run/sink.h"

#include <poll.h>
#include <sys/param.h>

// Claimed lines are kept from other workers, so a batch is about a second of the consumer's work:
// it starts small, and grows while the consumer keeps up.
#define FEWEST_LINES 256
#define FIRST_LINES_WITHOUT_READER 8192
#define GROWTH_FACTOR 4

#define MOST_LINES_WITH_ORIGINS 16384 // the budget does not reckon with those

// From this size on, a batch's settling does not wait for the next claim: it is sent before
// anything large is allocated, so that running out of memory repeats none of its lines.
#define FEWEST_FLUSHED_LINES 2048

struct run {
    struct worker *worker;
    const struct run_options *options;
    struct sink *sink;
    struct feeder *feeder;
    uint64_t wanted_lines; // in a batch
    size_t input_memory;
    uint64_t line_count; // in the batches before this one
    uint64_t quota;      // of lines that may still be selected
    int64_t sink_time;   // spent on this batch
    bool is_looked_up;   // the rest of this batch has verdicts, and only its new lines need a claim
    bool is_over;
};

static struct batch_shape plan_batch(struct run *run) {
    struct engines *engines = &run->worker->engines;
    bool has_origins = run->options->destination == TO_EXEC;
    struct demands demands = {.other_memory = run->input_memory + run->sink->memory,
                              .batch_memory = feeder_batch_memory(run->feeder),
                              .most_lines = has_origins ? MOST_LINES_WITH_ORIGINS : 0};
    uint32_t most_lines = engines_share_memory(engines, demands);
    run->wanted_lines = MIN(run->wanted_lines, most_lines);
    return (struct batch_shape){engines->settings, (uint32_t)run->wanted_lines,
                                most_lines * BATCH_MEMORY_PER_LINE + MIB, has_origins};
}

static void make_room(void *context, size_t input_memory) {
    struct run *run = context;
    struct error error;
    if (!run->worker->has_failed && !worker_flush(run->worker, &error)) {
        worker_fail(run->worker, &error);
    }
    run->input_memory = input_memory;
    if (!run->worker->has_failed) {
        plan_batch(run);
    }
}

static void pace(struct run *run, const struct batch *batch) {
    if (batch->is_full) {
        run->wanted_lines *= GROWTH_FACTOR;
    }
    if (run->sink_time > SECOND / 10) {
        uint64_t lines_a_second = (uint64_t)(batch->work.count * SECOND / run->sink_time);
        run->wanted_lines = MIN(run->wanted_lines, MAX(lines_a_second, FEWEST_LINES));
    }
    run->sink_time = 0;
}

static bool tend_sink(struct run *run, struct error *error) {
    return !run->sink->tend || run->sink->tend(run->sink, error);
}

static bool wait_for_room(struct run *run, struct error *error) {
    bool ok = tend_sink(run, error);
    while (ok && run->sink->room == 0) {
        int64_t start = clock_steady();
        ok = worker_wait(run->worker, NULL, error) && tend_sink(run, error);
        run->sink_time += clock_steady() - start;
    }
    return ok && worker_check(run->worker, error);
}

// The end of the longest stretch of lines from `line` up to `end` in which at most *count are
// selected, and which stops at the last of those. *count is lowered by how many are.
static uint32_t take_selected(const struct run *run, const struct batch *batch, uint32_t line,
                              uint32_t end, uint64_t *count) {
    while (*count > 0 &&
           (line = next_selected(&batch->work, run->options->selected, line, end)) < end) {
        line++;
        --*count;
    }
    return line;
}

// Classifies the lines from `first` up to *end, which is as far as the sink, the quota and the
// store allow. No more may be claimed than that, so a longer rest is first only looked up, once.
static bool classify_some(struct run *run, const struct batch *batch, uint32_t first, uint32_t *end,
                          struct error *error) {
    struct worker *worker = run->worker;
    enum task task = run->options->task;
    uint64_t room = MIN(run->sink->room, run->quota);
    *end = batch->work.count;
    struct work rest = batch_slice(batch, first, *end);
    if (!run->is_looked_up && rest.count <= room) {
        bool ok = worker_classify_some(worker, task, &rest, error);
        *end = first + rest.count;
        return ok;
    }
    bool claims = task == TASK_CLAIM;
    // The lines of a --pipe stay claimed to its end, which only a preview would see.
    enum task look = run->options->destination == TO_PIPE ? TASK_PREVIEW : TASK_LOOK;
    if (!run->is_looked_up && !worker_classify(worker, claims ? look : task, &rest, error)) {
        return false;
    }
    run->is_looked_up = true;
    *end = take_selected(run, batch, first, *end, &room);
    struct work some = batch_slice(batch, first, *end);
    return !claims || worker_claim_new(worker, &some, error);
}

// With a quota, the input is read past the point where the run stops. Errors there do not count.
static void report_errors(struct run *run, uint32_t line_count) {
    uint64_t record_count = run->line_count + line_count + (run->quota > 0);
    worker_count_errors(run->worker, feeder_report_errors(run->feeder, record_count));
}

static bool deliver(struct run *run, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error) {
    feeder_check_flow(run->feeder);
    int64_t start = clock_steady();
    if (!run->sink->deliver(run->sink, batch, first, end, error)) {
        return false;
    }
    run->sink_time += clock_steady() - start;
    if (run->options->max_count != NO_MAX_COUNT) {
        take_selected(run, batch, first, end, &run->quota);
        report_errors(run, end);
    }
    return true;
}

static bool handle(struct run *run, const struct batch *batch, struct error *error) {
    struct worker *worker = run->worker;
    worker->counts->blank_count += batch->blank_count;
    worker->counts->progress = batch->progress;
    worker_count_errors(worker, batch->error_count);
    report_errors(run, 0);
    run->is_looked_up = false;
    bool ok = worker_check(worker, error);
    for (uint32_t first = 0, end = 0; ok && first < batch->work.count && run->quota; first = end) {
        ok = wait_for_room(run, error) && classify_some(run, batch, first, &end, error) &&
             deliver(run, batch, first, end, error);
    }
    bool is_large = batch->is_full || batch->work.count >= FEWEST_FLUSHED_LINES;
    ok = ok && (!is_large || worker_flush(worker, error)) && worker_tick(worker, error);
    run->line_count += batch->work.count;
    run->is_over = batch->is_last;
    pace(run, batch);
    return ok && (!batch->is_last || run->quota == 0 || feeder_result(run->feeder, error));
}

static bool pump(struct run *run, struct error *error) {
    bool ok = true;
    while (ok && !run->is_over && run->quota > 0) {
        struct pollfd input = {feeder_fd(run->feeder), POLLIN, 0};
        ok = tend_sink(run, error) && (input.fd < 0 || worker_wait(run->worker, &input, error));
        if (ok && (input.fd < 0 || input.revents)) {
            struct batch_shape shape = plan_batch(run);
            const struct batch *batch = feeder_take(run->feeder, &shape);
            ok = !batch || handle(run, batch, error);
        }
    }
    return ok;
}

static struct feeder *open_feeder(struct run *run, struct error *error) {
    const struct settings *settings = run->worker->engines.settings;
    struct feeder_options options = {run->options->input, run->quota != NO_MAX_COUNT, make_room,
                                     run};
    options.input.wants_origins = run->options->destination == TO_EXEC;
    options.input.key.normal_form = settings->normal_form;
    options.input.key.ignored_params = settings->ignored_params;
    return feeder_open(&options, error);
}

static void run_batches(struct worker *worker) {
    const struct run_options *options = worker->options;
    struct run run = {.worker = worker, .options = options, .quota = options->max_count};
    struct error error;
    if (!(run.feeder = open_feeder(&run, &error))) {
        worker_fail(worker, &error);
        return;
    }
    run.sink = options->destination == TO_EXEC   ? exec_sink_open(worker)
               : options->destination == TO_PIPE ? pipe_sink_open(worker)
                                                 : print_sink_open(worker);
    bool starts_small = options->input.literal_count > 0 || run.sink->may_be_slow;
    run.wanted_lines = starts_small ? FEWEST_LINES : FIRST_LINES_WITHOUT_READER;
    if (!pump(&run, &error)) {
        worker_fail(worker, &error);
    }
    run.sink->close(run.sink);
    feeder_close(run.feeder);
}

bool run_stream(struct filter *filter, const struct run_options *options, struct counts *counts,
                struct error *error) {
    struct worker worker;
    memory_keep_reserve();
    if (!worker_open(&worker, filter, options, counts, error)) {
        worker_fail(&worker, error);
    } else if (options->destination == TO_COPROCESS) {
        coprocess_serve(&worker);
    } else {
        run_batches(&worker);
    }
    return worker_close(&worker, error);
}
