// Each job that rewrites shards meets each kind of trouble at its Nth use of the store, for every
// N. The filter must then be whole and answer rightly, and so again once the job is done anew.
#include "filter/check.h"
#include "filter/merge.h"
#include "unit/memory_store.h"
#include "unit/testing.h"

#include <sys/prctl.h>

#define URL_COUNT 1500
#define WINDOW (5000 * SECOND)

enum trouble {
    TROUBLE_DEATH,
    TROUBLE_CUT,
    TROUBLE_FULL_STORE,
    TROUBLE_RIVAL,    // another process does the whole job
    TROUBLE_ROLLBACK, // to where the job was half as far
    TROUBLE_COUNT,
};

enum answer {
    ANSWER_NEW,
    ANSWER_FORGOTTEN,
    ANSWER_SEEN,
    ANSWER_SEEN_AFTERWARDS,
    ANSWER_ANY,
};

static struct scene {
    struct memory *start;
    struct memory *source; // of a merge
    size_t range_entries;
    bool starts_damaged;
    bool (*job)(struct process *process);
    uint8_t answers[URL_COUNT];
} scene;

static struct trial {
    struct memory *memory;
    struct memory *snapshot;
    enum trouble trouble;
    unsigned step;
    unsigned step_count; // so far
} trial;

static void expect(bool condition, const char *problem) {
    if (!condition) {
        fail_msg("trouble %d at step %u: %s", trial.trouble, trial.step, problem);
    }
}

static bool open_filter(struct process *process) {
    return filter_open(&process->filter, &(struct requested_settings){0}, ACCESS_WRITE,
                       &process->error);
}

static void do_job_undisturbed(void) {
    struct process process;
    process_connect(&process, trial.memory);
    test_time += LEASE;
    expect(open_filter(&process) && scene.job(&process), process.error.message);
    process_kill(&process);
}

static void roll_back(void) {
    trial.memory->settings = trial.snapshot->settings;
    for (size_t i = 0; i <= MEMORY_SHARDS; i++) {
        memory_shard_assign(&trial.memory->shards[i], &trial.snapshot->shards[i]);
    }
}

static enum mishap meet(struct memory_store *store, bool needs_room) {
    (void)store;
    if (trial.step_count++ == trial.step / 2 && trial.trouble == TROUBLE_ROLLBACK) {
        trial.snapshot = memory_clone(trial.memory);
    }
    bool is_now = trial.step_count == trial.step;
    bool has_begun = trial.step_count >= trial.step;
    if (is_now && trial.trouble == TROUBLE_RIVAL) {
        do_job_undisturbed();
    } else if (is_now && trial.trouble == TROUBLE_ROLLBACK) {
        roll_back();
    }
    return has_begun && trial.trouble == TROUBLE_DEATH                      ? MISHAP_DEATH
           : is_now && trial.trouble == TROUBLE_CUT                         ? MISHAP_CUT
           : has_begun && needs_room && trial.trouble == TROUBLE_FULL_STORE ? MISHAP_NO_ROOM
                                                                            : MISHAP_NONE;
}

// Until a repair is done, the filter may refuse to answer.
static void expect_answers(bool is_done) {
    struct process reader;
    struct check check;
    process_connect(&reader, trial.memory);
    work_fill(&reader.work, &trial.memory->settings, NULL, 0, URL_COUNT);
    expect(filter_check(&reader.filter, false, &check, &reader.error), reader.error.message);
    expect(check.bad_count == 0 || (scene.starts_damaged && !is_done), "it is damaged");
    expect(!is_done || trial.trouble == TROUBLE_ROLLBACK ||
               !(check.lacks_checksums || memory_has_strays(trial.memory)),
           "the job has left something behind");
    bool ok = process_open(&reader, false) &&
              engine_classify(reader.engine, TASK_LOOK, SCOPE_ALL, &reader.work, &reader.error);
    expect(ok || check.bad_count > 0, reader.error.message);
    for (uint32_t url = 0; ok && url < URL_COUNT; url++) {
        enum answer answer = scene.answers[url];
        if (trial.trouble == TROUBLE_ROLLBACK && answer != ANSWER_NEW) {
            continue; // it may repeat lines, and undo a forget
        }
        if (reader.work.verdicts[url] == VERDICT_SEEN) {
            expect(answer != ANSWER_NEW && answer != ANSWER_FORGOTTEN,
                   "a URL that is new or forgotten is seen");
        } else {
            expect(answer != ANSWER_SEEN && !(answer == ANSWER_SEEN_AFTERWARDS && is_done),
                   "a URL that was seen is new");
        }
    }
    process_kill(&reader);
}

// False if the job has ended before the step.
static bool try_trouble(enum trouble trouble, unsigned step) {
    test_time = SECOND;
    trial = (struct trial){memory_clone(scene.start), NULL, trouble, step};
    struct process process;
    process_connect(&process, trial.memory);
    process.connection.meet = meet;
    bool ok = open_filter(&process) && scene.job(&process);
    bool is_full =
        process.error.kind == ERROR_NO_ROOM || strstr(process.error.message, "make room");
    bool may_fail = trouble == TROUBLE_DEATH || (trouble == TROUBLE_FULL_STORE && is_full) ||
                    (trouble == TROUBLE_ROLLBACK && process.error.kind == ERROR_DAMAGED);
    expect(ok || may_fail, process.error.message);
    process_kill(&process);
    expect_answers(ok && trouble != TROUBLE_ROLLBACK);
    do_job_undisturbed();
    expect_answers(true);
    memory_free(trial.memory);
    if (trial.snapshot) {
        memory_free(trial.snapshot);
    }
    return trial.step_count >= step;
}

static void try_every_trouble(bool (*job)(struct process *process)) {
    scene.job = job;
    for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++) {
        unsigned step = 1;
        while (try_trouble(trouble, step)) {
            step++;
        }
        assert_true(step > 20);
    }
    memory_free(scene.start);
}

// Scenes

static void set_answers(uint32_t first, uint32_t count, enum answer answer) {
    memset(scene.answers + first, (int)answer, count);
}

static void begin_scene(uint32_t format, uint32_t shard_count, int64_t window,
                        size_t range_entries) {
    test_time = SECOND;
    struct settings settings = memory_settings(SCHEME_BLOCKED, window);
    settings.shard_count = shard_count;
    scene = (struct scene){.range_entries = range_entries};
    if (format == FORMAT_VERSION) {
        scene.start = memory_new(settings);
    } else {
        scene.start = memory_new_old(settings, (struct old_filter){format, 300, 50});
        set_answers(0, 50, ANSWER_FORGOTTEN);
        set_answers(50, 250, ANSWER_SEEN);
    }
}

static enum answer answer_after(enum task task) {
    return task == TASK_INSERT ? ANSWER_SEEN : task == TASK_FORGET ? ANSWER_FORGOTTEN : ANSWER_NEW;
}

static void fold_in(enum task task, uint32_t first, uint32_t count) {
    memory_fold_in(scene.start, task, first, count, scene.range_entries);
    set_answers(first, count, answer_after(task));
}

static void leave_in_journal(enum task task, uint32_t first, uint32_t count) {
    memory_leave_in_journal(scene.start, task, first, count);
    set_answers(first, count, answer_after(task));
}

// Runs with removals, and a journal that forgets, brings back, adds and claims.
static void add_history(uint32_t new_count) {
    fold_in(TASK_INSERT, 200, 300);
    fold_in(TASK_FORGET, 190, 30);
    leave_in_journal(TASK_FORGET, 290, 20);
    leave_in_journal(TASK_INSERT, 195, 10);
    leave_in_journal(TASK_INSERT, 500, new_count);
    leave_in_journal(TASK_CLAIM, URL_COUNT - 10, 10);
}

static bool upgrade(struct process *process) {
    return process_open(process, true);
}

static bool fold(struct process *process) {
    if (!process_open(process, true)) {
        return false;
    }
    engine_set_limits(process->engine,
                      (struct fold_limits){MOST_SEGMENT_ENTRIES, scene.range_entries}, 0);
    return engine_fold(process->engine, &process->error);
}

static bool merge(struct process *process) {
    struct process source;
    process_connect(&source, scene.source);
    return merge_filter(&source.filter, &process->filter, &(uint64_t){0}, &process->error);
}

static bool repair(struct process *process) {
    return filter_check(&process->filter, true, &(struct check){0}, &process->error);
}

TEST(a_fold_that_merges) {
    begin_scene(FORMAT_VERSION, 2, 0, 0);
    add_history(200);
    try_every_trouble(fold);
}

TEST(a_fold_that_splits_above_frozen_layers) {
    begin_scene(2, 2, 0, 60);
    add_history(400);
    try_every_trouble(fold);
}

TEST(a_fold_that_takes_several_commits_for_a_shard) {
    begin_scene(FORMAT_VERSION, 1, 0, 1);
    add_history(900);
    try_every_trouble(fold);
}

TEST(a_fold_that_drops_one_epoch_and_closes_another) {
    begin_scene(FORMAT_VERSION, 2, WINDOW, 0);
    fold_in(TASK_INSERT, 0, 100);
    scene.start->clock_offset += WINDOW / 2;
    add_history(200);
    scene.start->clock_offset += WINDOW * 3 / 4;
    set_answers(0, 100, ANSWER_NEW);
    try_every_trouble(fold);
}

TEST(an_upgrade_from_format_1) {
    begin_scene(1, 2, 0, 0);
    try_every_trouble(upgrade);
}

TEST(an_upgrade_from_format_2) {
    begin_scene(2, 2, WINDOW, 0);
    try_every_trouble(upgrade);
}

TEST(a_merge) {
    begin_scene(FORMAT_VERSION, 2, 0, 60);
    add_history(100);
    scene.source = memory_new(scene.start->settings);
    memory_fold_in(scene.source, TASK_INSERT, 300, 700, 60);
    memory_fold_in(scene.source, TASK_FORGET, 550, 100, 60);
    set_answers(300, 10, ANSWER_SEEN_AFTERWARDS);
    set_answers(650, 350, ANSWER_SEEN_AFTERWARDS);
    try_every_trouble(merge);
    memory_free(scene.source);
}

// The run with the removals is lost, and so is the empty segment at the journal's end.
TEST(a_repair) {
    begin_scene(2, 2, 0, 0);
    add_history(100);
    struct head head = memory_head(scene.start, 0);
    assert_true(head.parts[head.count - 1].removal_count > 0);
    buffer_free(memory_part(scene.start, 0, head.parts[head.count - 1].number));
    head_free(&head);
    buffer_free(memory_segment(scene.start, segment_part(3)));
    for (uint32_t url = 0; url < 500; url++) {
        scene.answers[url] = scene.answers[url] == ANSWER_SEEN ? ANSWER_ANY : scene.answers[url];
    }
    scene.starts_damaged = true;
    try_every_trouble(repair);
}

int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // each short-lived engine would clear a huge page
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fold_that_merges),
        cmocka_unit_test(a_fold_that_splits_above_frozen_layers),
        cmocka_unit_test(a_fold_that_takes_several_commits_for_a_shard),
        cmocka_unit_test(a_fold_that_drops_one_epoch_and_closes_another),
        cmocka_unit_test(an_upgrade_from_format_1),
        cmocka_unit_test(an_upgrade_from_format_2),
        cmocka_unit_test(a_merge),
        cmocka_unit_test(a_repair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
