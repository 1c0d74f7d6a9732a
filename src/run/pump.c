#include "run/pump.h"

#include "run/backlog.h"
#include "run/exec.h"
#include "run/reader_thread.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

// Claimed lines are kept from other workers, so a batch is about a second of the consumer's work:
// it starts small, and grows while the consumer keeps up.
#define FEWEST_LINES 256
#define FIRST_LINES_FOR_FAST_SINK 8192
#define GROWTH_FACTOR 4

#define MOST_LINES_FOR_JOBS 16384

// From this size on, a batch's settling does not wait for the next claim: it is sent before
// anything large is allocated, so that running out of memory repeats none of its lines.
#define FEWEST_FLUSHED_LINES 2048

struct pump {
    struct run *run;
    struct reader_thread *reader;
    struct sink *sink;
    struct backlog *backlog; // NULL unless lines wait for their sites
    bool reads_far;          // into that
    enum batch_content content;
    uint64_t wanted_lines; // in a batch
    uint64_t line_count;   // in the batches before this one
    uint64_t quota;        // of lines that may still be selected
    int spool_fd;          // 0 until one is needed, and -1 if there can be none

    // Of this batch.
    int64_t classify_time;
    int64_t sink_time;
    bool is_looked_up;   // the rest of it has verdicts, and only its new lines need a claim
    uint32_t generation; // of the engine's cache, then
};

// A file system that lies in memory would only move the text out of sight of --memory.
static int open_spool(void) {
    int fd = open_scratch_file();
    struct statfs system;
    if (fd >= 0 && (fstatfs(fd, &system) != 0 || system.f_type == TMPFS_MAGIC)) {
        close(fd);
        return -1;
    }
    return fd;
}

static void share_memory(struct pump *pump, const struct batch *in_hand) {
    enum destination destination = pump->run->options->destination;
    const struct site_choice *sites = pump->run->options->input.sites;
    size_t other_memory =
        in_hand->input_memory + pump->sink->memory + (sites ? site_choice_memory(sites) : 0);
    if (pump->backlog) {
        pump->backlog->memory_limit = budget_for_backlog(pump->run->options->memory, other_memory);
        other_memory += backlog_memory_with(pump->backlog, in_hand);
    }
    struct demands demands = {other_memory,
                              batch_text_size(pump->content),
                              pump->content == BATCH_WITH_TEXT && pump->spool_fd >= 0,
                              (uint32_t)MIN(pump->wanted_lines, destination == TO_EXEC
                                                                    ? MOST_LINES_FOR_JOBS
                                                                    : UINT32_MAX),
                              batch_memory(in_hand),
                              destination == TO_PIPE};
    run_share_memory(pump->run, demands);
    if (pump->run->budget.spools && pump->spool_fd == 0) {
        pump->spool_fd = open_spool();
        demands.can_spool = pump->spool_fd > 0;
        run_share_memory(pump->run, demands);
    }
}

static struct batch_shape next_shape(const struct pump *pump) {
    const struct run *run = pump->run;
    uint32_t lines = MIN(run->demands.most_lines, run->budget.line_limit);
    return (struct batch_shape){run->settings, pump->content, lines, run->budget.line_limit,
                                run->budget.spools ? pump->spool_fd : 0};
}

static void pace(struct pump *pump, const struct batch *batch) {
    if (batch->is_full) {
        pump->wanted_lines = MIN(pump->wanted_lines, batch->shape.line_limit) * GROWTH_FACTOR;
    }
    if (pump->sink_time > SECOND / 10) {
        uint64_t lines_a_second = (uint64_t)(batch->work.count * SECOND / pump->sink_time);
        pump->wanted_lines = MIN(pump->wanted_lines, MAX(lines_a_second, FEWEST_LINES));
    }
}

static bool tend_sink(struct pump *pump, struct error *error) {
    return !pump->sink->tend || pump->sink->tend(pump->sink, error);
}

static bool wait_for_room(struct pump *pump, struct error *error) {
    const struct sink *sink = pump->sink;
    int64_t start = clock_steady();
    while (sink->room == 0) {
        if (!run_wait(pump->run, NULL, sink->room_at ? sink->room_at : INT64_MAX, error) ||
            !tend_sink(pump, error)) {
            return false;
        }
    }
    pump->sink_time += clock_steady() - start;
    return true;
}

// The end of the longest stretch of lines from `line` up to `end` in which at most *count are
// selected, and which stops at the last of those. *count is lowered by how many are.
static uint32_t take_selected(const struct pump *pump, const struct batch *batch, uint32_t line,
                              uint32_t end, uint64_t *count) {
    while (*count > 0 &&
           (line = next_selected(&batch->work, pump->run->options->selected, line, end)) < end) {
        line++;
        --*count;
    }
    return line;
}

static bool classify_timed(struct pump *pump, enum task task, enum scope scope, struct work *work,
                           struct error *error) {
    int64_t start = clock_steady();
    bool ok = run_classify(pump->run, task, scope, work, error);
    pump->classify_time += clock_steady() - start;
    return ok;
}

// The lines of a --pipe stay claimed to its end, which only a preview would see.
static enum task look_task(const struct run_options *options) {
    return options->task != TASK_CLAIM       ? options->task
           : options->destination == TO_PIPE ? TASK_PREVIEW
                                             : TASK_LOOK;
}

// A batch is large because reading the runs costs much, and each fold writes new ones. So a fold is
// done at once, and all the new lines that are left are then looked up in what it has written.
static bool look_again(struct pump *pump, struct work *rest, struct error *error) {
    struct run *run = pump->run;
    while (engine_next_tick(run->engine) == 0) {
        if (!run_check(run, error) || !run_tick(run, error)) {
            return false;
        }
    }
    rest->count = MIN(rest->count, run->budget.line_limit);
    return pump->generation == engine_cache(run->engine)->generation ||
           classify_timed(pump, look_task(run->options), SCOPE_NEW, rest, error);
}

// Classifies the lines from `first` up to *end, which it lowers to as far as the sink, the quota
// and the store allow. No more may be claimed than that, so a longer rest is first only looked up.
static bool classify_some(struct pump *pump, const struct batch *batch, uint32_t first,
                          uint32_t *end, struct error *error) {
    struct run *run = pump->run;
    const struct run_options *options = run->options;
    struct work rest = work_slice(&batch->work, first, batch->work.count);
    if (!pump->is_looked_up && *end == batch->work.count &&
        rest.count <= MIN(pump->sink->room, pump->quota)) {
        bool ok = classify_timed(pump, options->task, SCOPE_SOME, &rest, error);
        *end = first + rest.count;
        return ok;
    }
    bool claims = options->task == TASK_CLAIM;
    if (pump->is_looked_up
            ? claims && rest.count > BEST_BATCH_LINES && !look_again(pump, &rest, error)
            : !classify_timed(pump, look_task(options), SCOPE_ALL, &rest, error)) {
        return false;
    }
    pump->is_looked_up = true;
    pump->generation = claims ? engine_cache(run->engine)->generation : 0;
    if (next_selected(&batch->work, options->selected, first, *end) < *end) {
        if (!wait_for_room(pump, error)) {
            return false;
        }
        uint64_t room = MIN(pump->sink->room, pump->quota);
        *end = room < *end - first ? take_selected(pump, batch, first, *end, &room) : *end;
    }
    struct work some = work_slice(&batch->work, first, *end);
    return !claims || classify_timed(pump, TASK_CLAIM, SCOPE_NEW, &some, error);
}

// With a quota, the input is read past the point where the run stops. Errors there do not count.
static void report_errors(struct pump *pump, uint32_t line_count) {
    uint64_t record_count = pump->line_count + line_count + (pump->quota > 0);
    run_count_errors(pump->run, reader_thread_report_errors(pump->reader, record_count));
}

static bool deliver(struct pump *pump, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error) {
    reader_thread_check_flow(pump->reader);
    int64_t start = clock_steady();
    if (!pump->sink->deliver(pump->sink, batch, first, end, error)) {
        return false;
    }
    pump->sink_time += clock_steady() - start;
    if (pump->run->options->max_count != NO_MAX_COUNT) {
        take_selected(pump, batch, first, end, &pump->quota);
        report_errors(pump, end);
    }
    return true;
}

static bool deliver_in_order(struct pump *pump, const struct batch *batch, struct error *error) {
    pump->is_looked_up = false;
    for (uint32_t first = 0, end = 0; first < batch->work.count && pump->quota > 0; first = end) {
        if (!tend_sink(pump, error) || !run_check(pump->run, error)) {
            return false;
        }
        struct batch portion;
        end = MIN(batch->work.count, first + MIN(pump->run->budget.claim_limit, BEST_BATCH_LINES));
        if (!batch_load_text(batch, first, &end, &portion, error) ||
            !classify_some(pump, &portion, first, &end, error) ||
            !deliver(pump, &portion, first, end, error)) {
            return false;
        }
    }
    return true;
}

// Under --site-jobs and --site-delay, a new line goes through the backlog, and is claimed in its
// turn. Until a place stays free for that, it is alone there, and the input's order is kept. From
// then on the input is read as far as the backlog allows, so that the schedule knows which sites
// have the most to do; but under a quota, only as far as it takes to fill the places.

static bool give_turn(struct pump *pump, struct error *error) {
    struct turn turn;
    backlog_begin_turn(pump->backlog, &turn);
    bool ok = classify_timed(pump, TASK_CLAIM, SCOPE_ALL, &turn.batch.work, error) &&
              pump->sink->deliver(pump->sink, &turn.batch, 0, 1, error);
    backlog_end_turn(pump->backlog);
    pump->quota -= turn.verdict == VERDICT_NEW;
    return ok;
}

// As many as there is room for now.
static bool give_turns(struct pump *pump, struct error *error) {
    bool ok = tend_sink(pump, error);
    while ((ok = ok && run_check(pump->run, error)) &&
           schedule_is_ready(&pump->backlog->schedule, clock_steady()) && pump->sink->room > 0 &&
           pump->quota > 0) {
        ok = give_turn(pump, error);
    }
    pump->reads_far = !backlog_is_empty(pump->backlog) &&
                      (pump->reads_far || pump->sink->room > 0) &&
                      pump->run->options->max_count == NO_MAX_COUNT;
    return ok;
}

// When a turn may come without any command ending.
static int64_t next_change(const struct pump *pump) {
    if (!pump->backlog) {
        return INT64_MAX;
    }
    bool is_delayed = pump->sink->room == 0 && pump->sink->room_at;
    return MIN(schedule_next_change(&pump->backlog->schedule),
               is_delayed ? pump->sink->room_at : INT64_MAX);
}

#define UNTIL_EMPTY SIZE_MAX

static bool may_take_line(struct pump *pump, size_t size) {
    bool is_empty = backlog_is_empty(pump->backlog);
    if (size == UNTIL_EMPTY) {
        return is_empty;
    }
    return (is_empty || pump->reads_far || pump->sink->room > 0) &&
           backlog_make_room(pump->backlog, size);
}

// Gives turns until a line of this size may be taken, or the quota is spent.
static bool work_off(struct pump *pump, size_t size, struct error *error) {
    bool ok;
    while ((ok = give_turns(pump, error)) && pump->quota > 0 && !may_take_line(pump, size)) {
        if (!run_wait(pump->run, NULL, next_change(pump), error)) {
            return false;
        }
    }
    return ok;
}

static bool take_line(struct pump *pump, const struct batch *batch, uint32_t line,
                      struct error *error) {
    size_t size = batch_line(batch, line).size;
    if (!may_take_line(pump, size) && !work_off(pump, size, error)) {
        return false;
    }
    if (pump->quota > 0) {
        backlog_add(pump->backlog, batch, line);
    }
    return pump->reads_far || work_off(pump, 0, error);
}

// Finds every kind of duplicate, since none may keep a site, or the end of the run, waiting.
static bool preview(struct pump *pump, struct work *work, struct error *error) {
    if (work->count > 0 && !classify_timed(pump, TASK_PREVIEW, SCOPE_ALL, work, error)) {
        return false;
    }
    for (uint32_t line = 0; line < work->count; line++) {
        const struct digest *digest = &work->digests[line];
        if (work->verdicts[line] == VERDICT_NEW &&
            (exec_has_failed(pump->sink, digest) || !backlog_expect(pump->backlog, digest))) {
            work->verdicts[line] = VERDICT_OWN;
        }
    }
    return true;
}

static bool deliver_in_turns(struct pump *pump, const struct batch *batch, struct error *error) {
    struct work work = work_slice(&batch->work, 0, batch->work.count);
    reader_thread_check_flow(pump->reader);
    bool ok = preview(pump, &work, error);
    for (uint32_t line = 0; ok && line < work.count && pump->quota > 0; line++) {
        struct work one = work_slice(&work, line, line + 1);
        if (run_count_duplicates(pump->run, &one) == 0) {
            engine_count(pump->run->engine, 1, 0);
        } else {
            ok = take_line(pump, batch, line, error);
        }
        report_errors(pump, line + 1);
    }
    return ok && (!batch->is_last || work_off(pump, UNTIL_EMPTY, error));
}

// Batch by batch

static bool pump_batch(struct pump *pump, const struct batch *batch, struct error *error) {
    struct run *run = pump->run;
    run->counts->blank_count += batch->blank_count;
    run->counts->skipped_count += batch->skipped_count;
    run->counts->taken_count +=
        batch->work.count + batch->blank_count + batch->skipped_count + batch->error_count;
    run->counts->taken_share = batch->progress;
    run_count_errors(run, batch->error_count);
    report_errors(pump, 0);
    pump->classify_time = pump->sink_time = 0;
    if (!(pump->backlog ? deliver_in_turns : deliver_in_order)(pump, batch, error)) {
        return false;
    }
    pump->line_count += batch->work.count;
    pace(pump, batch);
    share_memory(pump, batch);
    bool is_large = batch->is_full || batch->work.count >= FEWEST_FLUSHED_LINES;
    return (!is_large || run_flush(run, error)) && run_tick(run, error);
}

static bool pump_batches(struct pump *pump, struct error *error) {
    share_memory(pump, &(struct batch){0});
    for (;;) {
        if (!(pump->backlog ? work_off(pump, 0, error) : tend_sink(pump, error)) ||
            !run_check(pump->run, error)) {
            return false;
        }
        if (pump->quota == 0) {
            return true;
        }
        struct pollfd input = {reader_thread_fd(pump->reader), POLLIN, 0};
        if (input.fd >= 0 && !run_wait(pump->run, &input, next_change(pump), error)) {
            return false;
        }
        struct batch_shape shape = next_shape(pump);
        const struct batch *batch =
            input.fd < 0 || input.revents
                ? reader_thread_take(pump->reader, &shape, pump->classify_time)
                : NULL;
        if (!batch) {
            continue;
        }
        share_memory(pump, batch);
        if (!run_check(pump->run, error)) {
            return false;
        }
        shape = next_shape(pump);
        // A backlog may first have to shrink, for the memory that the input will need.
        if (pump->run->budget.reads_ahead && !pump->backlog) {
            reader_thread_read_ahead(pump->reader, &shape);
        }
        if (!pump_batch(pump, batch, error)) {
            return false;
        }
        if (batch->is_last) {
            return pump->quota == 0 || !batch->failure ||
                   fail(error, "%s", batch->failure->message);
        }
    }
}

// Each batch may have to read a large filter's smaller runs, which fewer lines would not repay.
static uint64_t first_lines_for_fast_sink(const struct run *run) {
    uint64_t size = run->engine ? engine_cache(run->engine)->size : 0;
    return MIN(MAX(size / KIB, FIRST_LINES_FOR_FAST_SINK), BEST_BATCH_LINES);
}

void pump_input(struct run *run) {
    const struct run_options *options = run->options;
    struct pump pump = {run, .content = BATCH_WITH_TEXT, .quota = options->max_count};
    struct backlog backlog = {
        .schedule = {options->site_job_count ? options->site_job_count : MAX_JOBS,
                     .delay = options->site_delay}};
    struct reader_options input = options->input;
    input.wants_origins = options->destination == TO_EXEC;
    input.key.normal_form = run->settings->normal_form;
    input.key.keeps_feeds_apart = run->settings->keeps_feeds_apart;
    input.key.ignored_params = run->settings->ignored_params;
    pump.reader = reader_thread_open(&input, options->max_count != NO_MAX_COUNT);
    if (options->destination == TO_EXEC) {
        pump.backlog = options->site_job_count || options->site_delay ? &backlog : NULL;
        pump.sink = exec_sink_open(run, pump.backlog ? &backlog.schedule : NULL);
        pump.content = BATCH_WITH_ORIGINS;
    } else if (options->destination == TO_PIPE) {
        pump.sink = pipe_sink_open(run);
    } else {
        pump.sink = output_sink_open(run);
        pump.content = options->destination == TO_NOWHERE ? BATCH_WITHOUT_TEXT : BATCH_WITH_TEXT;
    }
    bool starts_small = input.literal_count > 0 || pump.sink->may_be_slow;
    pump.wanted_lines = starts_small ? FEWEST_LINES : first_lines_for_fast_sink(run);
    struct error error;
    if (!pump_batches(&pump, &error)) {
        run_fail(run, &error);
    }
    pump.sink->close(pump.sink);
    backlog_free(&backlog);
    reader_thread_close(pump.reader);
    if (pump.spool_fd > 0) {
        close(pump.spool_fd);
    }
}
