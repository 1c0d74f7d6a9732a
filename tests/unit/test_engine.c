// Particular turns of the protocol, played by two processes on different hosts.
#include "filter/stats.h"
#include "unit/memory_store.h"
#include "unit/testing.h"

#include <math.h>
#include <sys/param.h>

#define DAY (86400 * SECOND)

static struct memory *memory;
static struct process first;
static struct process second;
static bool is_full;

static enum liveness unknown_liveness(uint64_t id) {
    (void)id;
    return LIVENESS_UNKNOWN;
}

static enum mishap meet(struct memory_store *store, bool needs_room) {
    (void)store;
    return is_full && needs_room ? MISHAP_NO_ROOM : MISHAP_NONE;
}

static void start(struct process *process) {
    process_connect(process, memory);
    process->connection.meet = meet;
    assert_true(process_start(process, &(struct owner){random_id(), unknown_liveness}));
    engine_set_limits(process->engine, (struct fold_limits){MOST_SEGMENT_ENTRIES}, 200 * MIB);
}

static void restart(struct process *process) {
    process_kill(process);
    start(process);
}

static void open_filter_with(struct settings settings) {
    memory = memory_new(settings);
    is_full = false;
    start(&first);
    start(&second);
}

static void open_filter(int64_t window) {
    open_filter_with(memory_settings(SCHEME_BLOCKED, window));
}

static int close_filter(void **state) {
    (void)state;
    process_kill(&first);
    process_kill(&second);
    if (memory) {
        memory_free(memory);
    }
    memory = NULL;
    return 0;
}

static int count(const struct process *process, enum verdict verdict) {
    int found = 0;
    for (uint32_t line = 0; line < process->work.count; line++) {
        found += process->work.verdicts[line] == verdict;
    }
    return found;
}

// How many are new; -1 on failure.
static int ask(struct process *process, enum task task, uint32_t start, uint32_t size) {
    work_fill(&process->work, &memory->settings, NULL, start, size);
    return engine_classify(process->engine, task, SCOPE_ALL, &process->work, &process->error)
               ? count(process, VERDICT_NEW)
               : -1;
}

static void settle(struct process *process, uint32_t start, uint32_t end) {
    struct work printed = work_slice(&process->work, start, end);
    engine_settle(process->engine, printed.claims, printed.count);
    assert_true(engine_flush(process->engine, &process->error));
}

static bool tick(struct process *process) {
    bool ok = engine_tick(process->engine, &process->error);
    while (ok && engine_next_tick(process->engine) <= test_time) {
        ok = engine_tick(process->engine, &process->error);
    }
    return ok;
}

static int print(struct process *process, uint32_t start, uint32_t size) {
    int printed = ask(process, TASK_CLAIM, start, size);
    settle(process, 0, size);
    assert_true(tick(process));
    return printed;
}

static void cause_fold(struct process *process) {
    assert_true(engine_fold(process->engine, &process->error));
    assert_false(mirror_has_sealed(engine_mirror(process->engine)));
}

static struct filter_stats stats(void) {
    struct process reader;
    start(&reader);
    struct filter_stats counted = stats_count(reader.engine);
    process_kill(&reader);
    return counted;
}

TEST(a_claim_blocks_others_but_is_not_remembered) {
    open_filter(0);
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 100), 100);
    assert_int_equal(ask(&second, TASK_CLAIM, 50, 100), 50);
    assert_int_equal(count(&second, VERDICT_BUSY), 50);
    assert_int_equal(ask(&second, TASK_PREVIEW, 0, 200), 50);
    assert_int_equal(count(&second, VERDICT_OWN), 50);
    assert_int_equal(ask(&second, TASK_LOOK, 0, 200), 200);
    assert_int_equal(stats().claimed_count, 150);
    assert_true(engine_leave(first.engine, &first.error));
    assert_int_equal(ask(&second, TASK_CLAIM, 0, 100), 100);
}

TEST(claims_end_in_any_order_and_outlast_folds) {
    open_filter(0);
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 100), 100);
    for (uint32_t line = 100; line > 0; line -= 2) {
        if (line % 50 == 0) {
            cause_fold(&second);
        }
        struct work failed = work_slice(&first.work, line - 2, line - 1);
        engine_release(first.engine, failed.claims, failed.count);
        settle(&first, line - 1, line);
        assert_int_equal(ask(&second, TASK_PREVIEW, 0, 100), 51 - line / 2);
        assert_int_equal(count(&second, VERDICT_BUSY), line - 2);
    }
}

TEST(insert_does_not_rely_on_anothers_claim) {
    open_filter(0);
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 10), 10);
    assert_int_equal(ask(&second, TASK_INSERT, 0, 10), 10);
    assert_true(engine_leave(first.engine, &first.error));
    assert_int_equal(ask(&second, TASK_LOOK, 0, 10), 0);
}

TEST(a_renewed_claim_outlives_its_lease) {
    open_filter(0);
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 10), 10);
    for (int i = 0; i < 5; i++) {
        test_time += LEASE - SECOND;
        assert_int_equal(ask(&second, TASK_CLAIM, 0, 10), 0);
        assert_true(tick(&first));
    }
    test_time += LEASE;
    assert_int_equal(stats().claimed_count, 0);
    assert_int_equal(ask(&second, TASK_CLAIM, 0, 10), 10);
}

TEST(a_worker_that_wakes_late_gives_up_what_others_took) {
    open_filter(0);
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 100), 100);
    struct work printed = work_slice(&first.work, 0, 10);
    engine_settle(first.engine, printed.claims, printed.count);
    test_time += LEASE;
    assert_int_equal(print(&second, 50, 50), 50);
    cause_fold(&second);

    struct work rest = work_slice(&first.work, 10, 100);
    assert_true(engine_confirm(first.engine, &rest, &first.error));
    for (uint32_t line = 10; line < 100; line++) {
        assert_int_equal(first.work.verdicts[line], line < 50 ? VERDICT_NEW : VERDICT_SEEN);
    }
    assert_int_equal(ask(&second, TASK_LOOK, 0, 10), 0);
}

TEST(forgetting_outlasts_a_settling_that_comes_after_it) {
    open_filter(0);
    for (int round = 0; round < 3; round++) {
        assert_int_equal(ask(&first, TASK_CLAIM, 0, 10), round == 0 ? 10 : 1);
        test_time += round > 0 ? LEASE : 0;
        if (round == 2) {
            cause_fold(&second); // so that nothing is left of the claim
        }
        assert_int_equal(ask(&second, TASK_FORGET, 3, 1), round == 2);
        settle(&first, 0, 10);
        assert_int_equal(ask(&second, TASK_LOOK, 0, 10), 1);
    }
    assert_int_equal(print(&second, 0, 10), 1);
    assert_int_equal(print(&first, 0, 10), 0);
}

// Claims URL 0 for a job.
static claim_handle start_job(struct process *process) {
    assert_int_equal(ask(process, TASK_CLAIM, 0, 1), 1);
    return process->work.claims[0];
}

static void end_job(struct process *process, claim_handle job, bool succeeds) {
    (succeeds ? engine_settle : engine_release)(process->engine, &job, 1);
    assert_true(engine_flush(process->engine, &process->error));
}

static enum verdict verdict_of(uint32_t url) {
    assert_in_range(ask(&second, TASK_PREVIEW, url, 1), 0, 1);
    return second.work.verdicts[0];
}

TEST(a_job_keeps_its_claim_after_its_run_has_failed) {
    open_filter(0);
    claim_handle job = start_job(&first);
    is_full = true;
    assert_int_equal(ask(&first, TASK_CLAIM, 1, 100), -1);
    is_full = false;
    for (int64_t end = test_time + 2 * LEASE; test_time < end;) {
        test_time = MIN(engine_next_tick(first.engine), end);
        assert_true(engine_tick(first.engine, &first.error));
        assert_int_equal(verdict_of(0), VERDICT_BUSY);
    }
    end_job(&first, job, true);
    assert_int_equal(verdict_of(0), VERDICT_SEEN);
}

TEST(a_job_ends_only_its_own_claim) {
    open_filter(0);
    for (unsigned round = 0; round < 4; round++) {
        bool does_later_succeed = round & 1;
        claim_handle earlier = start_job(&first);
        assert_int_equal(ask(&second, TASK_FORGET, 0, 1), 0);
        claim_handle later = start_job(&first);
        if (round & 2) {
            cause_fold(&second);
        }
        end_job(&first, earlier, !does_later_succeed);
        assert_int_equal(verdict_of(0), VERDICT_BUSY);
        end_job(&first, later, does_later_succeed);
        assert_int_equal(verdict_of(0), does_later_succeed ? VERDICT_SEEN : VERDICT_NEW);
        ask(&second, TASK_FORGET, 0, 1);
    }
}

static void take_over_and_release(void) {
    test_time += LEASE + 2 * SECOND;
    end_job(&second, start_job(&second), false);
}

// The record is made on a live claim, and lands after that has lapsed.
static enum mishap meet_partition(struct memory_store *store, bool needs_room) {
    (void)needs_room;
    store->meet = NULL;
    take_over_and_release();
    return MISHAP_NONE;
}

TEST(a_success_that_crosses_a_partition_is_remembered) {
    open_filter(0);
    claim_handle job = start_job(&first);
    first.connection.meet = meet_partition;
    end_job(&first, job, true);
    assert_int_equal(verdict_of(0), VERDICT_SEEN);
}

TEST(a_forget_before_a_claim_does_not_cost_its_success) {
    open_filter(0);
    assert_int_equal(ask(&first, TASK_CLAIM, 7, 1), 1);
    claim_handle old = first.work.claims[0];
    assert_int_equal(ask(&second, TASK_FORGET, 9, 1), 1);
    claim_handle job = start_job(&first);
    end_job(&first, old, true);
    take_over_and_release();
    end_job(&first, job, true);
    assert_int_equal(verdict_of(0), VERDICT_SEEN);
}

TEST(urls_that_come_back_again_and_again_take_no_more_room) {
    open_filter(0);
    for (int round = 0; round < 8; round++) {
        assert_int_equal(print(&first, 0, 70000), 70000);
        assert_int_equal(stats().item_count, 70000);
        assert_int_equal(ask(&first, TASK_FORGET, 0, 70000), 0);
        assert_true(engine_flush(first.engine, &first.error) && tick(&first));
        assert_int_equal(stats().item_count, 0);
    }
    assert_in_range(engine_cache(first.engine)->item_count, 0, 2 * 70000);
}

TEST(forgetting_what_is_only_claimed_leaves_the_count) {
    open_filter(0);
    assert_int_equal(print(&first, 0, 100), 100);
    assert_int_equal(ask(&first, TASK_CLAIM, 100, 30), 30);
    assert_int_equal(ask(&second, TASK_FORGET, 100, 30), 0);
    assert_true(engine_leave(second.engine, &second.error));
    assert_int_equal(stats().item_count, 100);
}

static unsigned trip_count;

static enum mishap count_trips(struct memory_store *store, bool needs_room) {
    (void)store;
    (void)needs_room;
    trip_count++;
    return MISHAP_NONE;
}

TEST(a_repeat_needs_no_round_trip_and_still_heeds_a_forget) {
    open_filter(0);
    assert_int_equal(print(&first, 0, 2), 2);
    first.connection.meet = count_trips;
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 2), 0);
    assert_int_equal(trip_count, 0);
    assert_int_equal(ask(&second, TASK_FORGET, 0, 1), 0);
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 2), 1);
}

TEST(forgotten_urls_pass_through_the_runs) {
    open_filter(0);
    assert_int_equal(print(&first, 0, 30000), 30000);
    cause_fold(&first);
    for (uint32_t start = 0; start < 30000; start += 10000) {
        assert_int_equal(ask(&second, TASK_FORGET, start, 900), 0);
        cause_fold(&second);
    }
    assert_int_equal(stats().forgotten_count, 2700);
    restart(&first);
    memory->read_size = 0;
    assert_int_equal(print(&first, 5, 1), 1);
    assert_in_range(memory->read_size, 1, 8 * KIB);
    assert_int_equal(print(&first, 0, 30000), 2699);
    cause_fold(&first);
    assert_int_equal(print(&second, 0, 30000), 0);
}

TEST(a_window_holds_wherever_in_an_epoch_it_starts) {
    open_filter(7 * DAY);
    for (uint32_t start = 0; start < 20 * 500; start += 500) {
        test_time += DAY / 10 + 12345;
        assert_int_equal(print(&first, start, 500), 500);
        if (start % 5000 == 0) {
            cause_fold(&first);
        }
        test_time += 7 * DAY - 1;
        assert_int_equal(print(&second, start, 500), 0); // which must not extend it
        test_time += 7 * DAY / 5 + 1;
        assert_int_equal(ask(&first, TASK_LOOK, start, 500), 500);
    }
}

TEST(what_is_inserted_is_known_for_a_whole_window) {
    open_filter(5 * DAY);
    assert_int_equal(print(&first, 0, 10), 10);
    cause_fold(&first);
    test_time += 4 * DAY;
    assert_int_equal(ask(&second, TASK_INSERT, 0, 5), 0);
    test_time += 5 * DAY - 1;
    assert_int_equal(ask(&first, TASK_LOOK, 0, 10), 5);
}

TEST(a_steady_crawl_takes_steady_memory) {
    open_filter(DAY);
    uint64_t early_size = 0;
    for (uint32_t hour = 0; hour < 24 * 20; hour++) {
        test_time += DAY / 24;
        assert_int_equal(print(&first, hour * 200, 200), 200);
        early_size = hour < 24 * 4 ? MAX(stats().size, early_size) : early_size;
        assert_true(stats().size <= early_size + early_size / 4);
    }
    assert_in_range(stats().item_count, 24 * 200, 30 * 200);

    test_time += 2 * DAY;
    assert_int_equal(stats().item_count, 0);
    restart(&first);
    assert_true(engine_tidy(first.engine, &first.error));
    assert_in_range(stats().size, 0, 200);
}

TEST(what_a_wrong_clock_dated_ahead_expires_a_window_after_the_correction) {
    open_filter(DAY);
    memory->clock_offset += 365 * DAY;
    assert_int_equal(print(&first, 0, 10), 10);
    cause_fold(&first);
    assert_int_equal(print(&first, 10, 10), 10);
    memory->clock_offset -= 365 * DAY;
    notice_count = 0;
    restart(&first);
    assert_int_equal(print(&first, 0, 30), 10);
    assert_int_equal(notice_count, 1);
    test_time += DAY + DAY / 4;
    assert_int_equal(print(&first, 0, 30), 30);
}

TEST(a_full_store_still_settles) {
    open_filter(0);
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 5000), 5000);
    is_full = true;
    settle(&first, 0, 4000);
    assert_int_equal(ask(&first, TASK_CLAIM, 5000, 10), -1);
    assert_int_equal(first.error.kind, ERROR_NO_ROOM);
    assert_true(engine_leave(first.engine, &first.error));
    is_full = false;
    assert_int_equal(print(&second, 0, 5000), 1000);
}

TEST(a_filter_that_can_grow_no_further_says_so) {
    struct settings settings = memory_settings(SCHEME_BLOCKED, 0);
    settings.key_bits = 30;
    open_filter_with(settings);
    int limit = (int)shard_item_limit(&memory->settings, false) * MEMORY_SHARDS;
    int count = 0;
    do {
        assert_int_equal(ask(&first, TASK_INSERT, (uint32_t)count, 50), 50);
        count += 50;
        assert_in_range(count, 0, limit + 50);
    } while (engine_fold(first.engine, &first.error));
    assert_non_null(strstr(first.error.message, "can grow no further"));
    assert_in_range(count, limit * 9 / 10, limit + 50);
    assert_int_equal(ask(&second, TASK_LOOK, 0, (uint32_t)count), 0);
}

TEST(few_lines_read_pages_and_many_soon_hold_the_runs) {
    open_filter(0);
    assert_int_equal(print(&first, 0, 200000), 200000);
    cause_fold(&first);
    restart(&second);
    memory->read_size = 0;
    assert_int_equal(ask(&second, TASK_LOOK, 0, 10), 0);
    assert_in_range(memory->read_size, 1, 30 * KIB);
    for (int i = 0; i < 3; i++) {
        memory->read_size = 0;
        assert_int_equal(ask(&second, TASK_LOOK, 100000, 200000), 100000);
        assert_in_range(memory->read_size, 0, i < 2 ? engine_cache(second.engine)->size : 0);
    }
}

TEST(lines_that_come_one_at_a_time_soon_need_no_pages) {
    open_filter(0);
    assert_int_equal(print(&first, 0, 200000), 200000);
    cause_fold(&first);
    restart(&second);
    for (uint32_t url = 0; url < 300; url++) {
        memory->read_size = 0;
        assert_int_equal(ask(&second, TASK_LOOK, url, 1), 0);
    }
    assert_int_equal(memory->read_size, 0);
}

static void hold_no_copies(struct process *process) {
    engine_set_limits(process->engine, (struct fold_limits){MOST_SEGMENT_ENTRIES}, 0);
}

static void insert_and_fold(uint32_t start, uint32_t size) {
    assert_int_equal(ask(&first, TASK_INSERT, start, size), size);
    cause_fold(&first);
}

TEST(a_work_that_is_claimed_later_reads_only_the_runs_that_came_since) {
    open_filter(0);
    insert_and_fold(0, 40000);
    hold_no_copies(&second);
    assert_int_equal(ask(&second, TASK_PREVIEW, 39000, 3000), 2000);
    insert_and_fold(41000, 100);
    struct work portions[] = {work_slice(&second.work, 0, 2050),
                              work_slice(&second.work, 2050, 3000)};
    for (size_t i = 0; i < COUNT_OF(portions); i++) {
        memory->read_size = 0;
        assert_true(
            engine_classify(second.engine, TASK_CLAIM, SCOPE_NEW, &portions[i], &second.error));
        assert_in_range(memory->read_size, 1, engine_cache(second.engine)->size / 2);
    }
    assert_int_equal(count(&second, VERDICT_NEW), 1900);
}

static unsigned steps_to_go;

// A merge replaces the run of the first shard alone.
static enum mishap replace_a_run(struct memory_store *store, bool needs_room) {
    (void)store;
    (void)needs_room;
    if (steps_to_go > 0 && --steps_to_go == 0) {
        work_fill(&first.work, &memory->settings, NULL, 1000000, 5000);
        for (uint32_t line = 0; line < first.work.count; line++) {
            first.work.digests[line].shard = 0;
        }
        assert_true(
            engine_classify(first.engine, TASK_INSERT, SCOPE_ALL, &first.work, &first.error));
        cause_fold(&first);
        memory->read_size = 0;
    }
    return MISHAP_NONE;
}

// Few lines read a directory and then pages, and many read the runs whole, but none twice.
TEST(a_shard_whose_run_vanishes_at_any_step_of_a_lookup_is_tried_again) {
    for (uint32_t size = 4; size <= 400; size *= 100) {
        unsigned step = 0;
        for (steps_to_go = 0; steps_to_go == 0; close_filter(NULL)) {
            open_filter(0);
            insert_and_fold(0, 20000);
            restart(&second);
            hold_no_copies(&second);
            steps_to_go = ++step;
            second.connection.meet = replace_a_run;
            assert_int_equal(ask(&second, TASK_LOOK, 20000 - size, 2 * size), size);
            assert_in_range(memory->read_size, 1, engine_cache(second.engine)->size + KIB);
        }
        assert_true(step > (size == 4 ? 5 : 3));
    }
}

static struct memory *snapshot;

static void restore_shards(void) {
    for (uint32_t shard = 0; shard < MEMORY_SHARDS; shard++) {
        memory_shard_assign(&memory->shards[shard], &snapshot->shards[shard]);
    }
    memory_free(snapshot);
}

// After a rollback, the URLs from 40000 on get parts with the numbers that a reader's heads have.
static void replace_parts(void) {
    restore_shards();
    struct update update = {changes_new(&memory->settings, 0), .end_shard = MEMORY_SHARDS};
    work_fill(&first.work, &memory->settings, NULL, 40000, 44000);
    for (const struct digest *digest = first.work.digests; digest < first.work.digests + 44000;
         digest++) {
        changes_add(&update.changes, digest->shard,
                    key_of(digest->fingerprint, memory->settings.key_bits), 0, false);
    }
    assert_true(update_run(&update, engine_cache(first.engine), &first.error));
}

TEST(a_page_of_a_replaced_part_is_not_believed) {
    open_filter(0);
    snapshot = memory_clone(memory);
    insert_and_fold(0, 40000);
    restart(&second);
    replace_parts();
    assert_int_equal(ask(&second, TASK_LOOK, 40000, 20), 0);
}

TEST(a_copy_of_a_replaced_part_goes_when_the_heads_are_next_read) {
    open_filter(0);
    snapshot = memory_clone(memory);
    insert_and_fold(0, 40000);
    while (engine_cache(second.engine)->held_size == 0) {
        assert_int_equal(ask(&second, TASK_LOOK, 0, 40000), 0);
    }
    replace_parts();
    test_time += SECOND;
    assert_int_equal(ask(&second, TASK_LOOK, 39000, 2000), 1000);
    assert_int_equal(second.work.verdicts[0], VERDICT_NEW);
}

TEST(a_changed_page_or_a_missing_run_is_damage_and_gives_no_answer) {
    open_filter(0);
    insert_and_fold(0, 40000);
    struct buffer *run = memory_part(memory, 0, PART_FIRST_NUMBERED);
    for (size_t at = KIB; at < run->size; at += 100) {
        run->data[at] ^= 1;
    }
    for (int round = 0; round < 2; round++) {
        restart(&second);
        assert_int_equal(ask(&second, TASK_LOOK, 0, 20), -1);
        assert_int_equal(second.error.kind, ERROR_DAMAGED);
        buffer_free(run);
    }
}

static enum mishap roll_shards_back_once_folded(struct memory_store *store, bool needs_room) {
    (void)needs_room;
    if (memory->shards[MEMORY_SHARDS - 1].stamp != snapshot->shards[MEMORY_SHARDS - 1].stamp) {
        restore_shards();
        store->meet = NULL;
    }
    return MISHAP_NONE;
}

TEST(a_fold_looks_at_every_shard_again_before_it_drops_its_segment) {
    open_filter(0);
    snapshot = memory_clone(memory);
    first.connection.meet = roll_shards_back_once_folded;
    insert_and_fold(0, 1000);
    assert_null(first.connection.meet);
    assert_int_equal(ask(&second, TASK_LOOK, 0, 1000), 0);
}

static void assert_near(double count, double expected) {
    assert_true(expected > 300 && fabs(count - expected) < 4 * sqrt(expected));
}

// Lots are small, since URLs that meet in the journal are told apart by their whole digests.
TEST(narrow_keys_drop_as_many_urls_as_computed) {
    enum {
        LOT = 1000,
        COUNT = 100 * LOT
    };
    for (uint32_t key_bits = 19; key_bits <= 21; key_bits++) {
        struct settings settings = memory_settings(SCHEME_BLOCKED, 0);
        settings.key_bits = key_bits;
        settings.error_rate = 0.1;
        open_filter_with(settings);
        int printed_count = 0;
        for (uint32_t start = 0; start < COUNT; start += LOT) {
            printed_count += print(&first, start, LOT);
            cause_fold(&first);
        }
        double rate = printed_count / ldexp(MEMORY_SHARDS, (int)key_bits);
        assert_true(fabs(stats().error_rate / rate - 1) < 0.001);
        assert_near(COUNT - printed_count, stats().expected_drops);
        assert_near(COUNT - ask(&second, TASK_LOOK, COUNT, COUNT), COUNT * rate);
        close_filter(NULL);
    }
}

TEST(a_workers_records_count_once_past_the_2_to_the_32nd) {
    open_filter(0);
    struct mirror mirror = {first.filter.store, &memory->settings, .claims.worker = 1};
    struct writer writer = {&mirror, .outgoing.sequence = UINT32_MAX - 3};
    assert_true(mirror_load(&mirror, &first.error));
    for (uint64_t count = 1; count <= 8; count++) {
        writer.counts[COUNTER_ERROR] = 1;
        assert_true(writer_flush(&writer, &first.error));
        assert_int_not_equal(writer.outgoing.sequence, 0);
        struct buffer *record = &writer.outgoing.record;
        buffer_append(memory_segment(memory, mirror.cursor.part), record->data, record->size);
        assert_int_equal(stats().totals.counts[COUNTER_ERROR], count);
        if (count == 3) {
            cause_fold(&second);
        }
    }
    writer_free(&writer);
    mirror_free(&mirror);
}

TEST(claims_past_the_limit_wait_and_then_fail) {
    open_filter(0);
    first.retry.timeout = SECOND;
    int claimed = 0;
    for (int step; (step = ask(&first, TASK_CLAIM, (uint32_t)claimed, 1 << 19)) > 0;) {
        claimed += step;
    }
    assert_int_equal(claimed, MAX_OPEN_CLAIMS);
    assert_non_null(strstr(first.error.message, "claims at once"));
    assert_true(engine_leave(first.engine, &first.error));
    assert_int_equal(ask(&first, TASK_CLAIM, 0, 10), 10);
}

TEST(what_was_forgotten_is_counted_without_a_further_request) {
    open_filter(0);
    assert_int_equal(print(&first, 0, 100), 100);
    assert_int_equal(ask(&first, TASK_FORGET, 0, 3), 0);
    assert_true(engine_flush(first.engine, &first.error));
    assert_int_equal(stats().item_count, 97);
}

TEST(a_lost_segment_is_damage) {
    open_filter(0);
    assert_int_equal(print(&first, 0, 100), 100);
    buffer_free(memory_segment(memory, segment_part(0)));
    assert_int_equal(ask(&second, TASK_LOOK, 0, 100), -1);
    assert_int_equal(second.error.kind, ERROR_DAMAGED);
}

#define FILTER_TEST(name) cmocka_unit_test_teardown(name, close_filter)

int main(void) {
    const struct CMUnitTest tests[] = {
        FILTER_TEST(a_claim_blocks_others_but_is_not_remembered),
        FILTER_TEST(claims_end_in_any_order_and_outlast_folds),
        FILTER_TEST(insert_does_not_rely_on_anothers_claim),
        FILTER_TEST(a_renewed_claim_outlives_its_lease),
        FILTER_TEST(a_worker_that_wakes_late_gives_up_what_others_took),
        FILTER_TEST(forgetting_outlasts_a_settling_that_comes_after_it),
        FILTER_TEST(a_job_keeps_its_claim_after_its_run_has_failed),
        FILTER_TEST(a_job_ends_only_its_own_claim),
        FILTER_TEST(a_success_that_crosses_a_partition_is_remembered),
        FILTER_TEST(a_forget_before_a_claim_does_not_cost_its_success),
        FILTER_TEST(urls_that_come_back_again_and_again_take_no_more_room),
        FILTER_TEST(forgetting_what_is_only_claimed_leaves_the_count),
        FILTER_TEST(a_repeat_needs_no_round_trip_and_still_heeds_a_forget),
        FILTER_TEST(forgotten_urls_pass_through_the_runs),
        FILTER_TEST(a_window_holds_wherever_in_an_epoch_it_starts),
        FILTER_TEST(what_is_inserted_is_known_for_a_whole_window),
        FILTER_TEST(a_steady_crawl_takes_steady_memory),
        FILTER_TEST(what_a_wrong_clock_dated_ahead_expires_a_window_after_the_correction),
        FILTER_TEST(a_full_store_still_settles),
        FILTER_TEST(a_filter_that_can_grow_no_further_says_so),
        FILTER_TEST(few_lines_read_pages_and_many_soon_hold_the_runs),
        FILTER_TEST(lines_that_come_one_at_a_time_soon_need_no_pages),
        FILTER_TEST(a_work_that_is_claimed_later_reads_only_the_runs_that_came_since),
        FILTER_TEST(a_shard_whose_run_vanishes_at_any_step_of_a_lookup_is_tried_again),
        FILTER_TEST(a_page_of_a_replaced_part_is_not_believed),
        FILTER_TEST(a_copy_of_a_replaced_part_goes_when_the_heads_are_next_read),
        FILTER_TEST(a_changed_page_or_a_missing_run_is_damage_and_gives_no_answer),
        FILTER_TEST(a_fold_looks_at_every_shard_again_before_it_drops_its_segment),
        FILTER_TEST(narrow_keys_drop_as_many_urls_as_computed),
        FILTER_TEST(a_workers_records_count_once_past_the_2_to_the_32nd),
        FILTER_TEST(claims_past_the_limit_wait_and_then_fail),
        FILTER_TEST(what_was_forgotten_is_counted_without_a_further_request),
        FILTER_TEST(a_lost_segment_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
