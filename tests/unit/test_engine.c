// The engine against a clock that the tests move: leases, windows, forgetting and limits.
#include "bloom/sizing.h"
#include "unit/memory_store.h"
#include "unit/testing.h"

#define DAY (86400 * SECOND)

static struct memory_store *memory;
static struct worker first;
static struct worker second;

static void open_filter(struct settings settings) {
    memory = memory_store_new(settings);
    worker_start(&first, memory);
    worker_start(&second, memory);
}

static int close_filter(void **state) {
    (void)state;
    worker_kill(&first);
    worker_kill(&second);
    memory_store_free(memory);
    return 0;
}

// How many of the URLs from `start` on are new; -1 on failure.
static int judge_range(struct worker *worker, enum task task, uint32_t start, uint32_t count) {
    uint32_t *urls = allocate(count, sizeof *urls);
    for (uint32_t i = 0; i < count; i++) {
        urls[i] = start + i;
    }
    int new_count = worker_judge(worker, task, urls, count) ? 0 : -1;
    for (uint32_t i = 0; new_count >= 0 && i < count; i++) {
        new_count += worker_finds_new(worker, i);
    }
    free(urls);
    return new_count;
}

static void settle(struct worker *worker, uint32_t printed) {
    engine_mark_printed(worker->engine, printed);
    assert_true(engine_release(worker->engine, &worker->error));
}

static int print_range(struct worker *worker, uint32_t start, uint32_t count) {
    int new_count = judge_range(worker, TASK_CLAIM, start, count);
    settle(worker, count);
    return new_count;
}

static struct census census(void) {
    struct census result;
    struct retry retry = QUIET_RETRY;
    assert_true(census_take(&(struct filter){&memory->store, &retry}, &result, &first.error));
    return result;
}

TEST(a_claim_blocks_others_but_is_not_remembered) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    assert_int_equal(judge_range(&first, TASK_CLAIM, 0, 100), 100);
    assert_int_equal(judge_range(&second, TASK_PREVIEW, 0, 100), 0);
    assert_int_equal(judge_range(&second, TASK_LOOK, 0, 100), 100);
    settle(&first, 30);
    assert_int_equal(judge_range(&second, TASK_LOOK, 0, 30), 0);
    assert_int_equal(print_range(&second, 0, 100), 70);
}

TEST(insert_does_not_rely_on_anothers_claim) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    assert_int_equal(judge_range(&first, TASK_CLAIM, 0, 100), 100);
    assert_int_equal(judge_range(&second, TASK_INSERT, 0, 100), 100);
    settle(&second, 100);
    settle(&first, 0);
    assert_int_equal(judge_range(&first, TASK_LOOK, 0, 100), 0);
}

TEST(a_renewed_claim_outlives_its_lease) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    assert_int_equal(judge_range(&first, TASK_CLAIM, 0, 100), 100);
    for (int i = 0; i < 5; i++) {
        memory->now += 8 * SECOND;
        assert_true(engine_is_renewal_due(first.engine));
        assert_true(engine_renew(first.engine, &first.batch.work, &first.error));
        assert_int_equal(print_range(&second, 0, 100), 0);
    }
    memory->now += 10 * SECOND;
    assert_int_equal(print_range(&second, 0, 100), 100);
}

TEST(a_worker_that_wakes_late_gives_up_what_others_took) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    assert_int_equal(judge_range(&first, TASK_CLAIM, 0, 100), 100);
    engine_mark_printed(first.engine, 10);
    memory->now += 11 * SECOND;
    assert_int_equal(print_range(&second, 50, 50), 50);
    assert_true(engine_tidy(second.engine, &second.error));

    assert_true(engine_renew(first.engine, &first.batch.work, &first.error));
    for (uint32_t line = 10; line < 100; line++) {
        assert_int_equal(worker_finds_new(&first, line), line < 50);
    }
    assert_int_equal(judge_range(&second, TASK_LOOK, 0, 10), 0);
}

TEST(forgetting_outlasts_a_settling_that_comes_after_it) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    for (int round = 0; round < 3; round++) {
        assert_int_equal(judge_range(&first, TASK_CLAIM, 0, 10), round == 0 ? 10 : 1);
        assert_int_equal(judge_range(&second, TASK_FORGET, 3, 1), 0);
        settle(&first, 10);
        assert_int_equal(judge_range(&second, TASK_LOOK, 0, 10), 1);
    }
    assert_int_equal(print_range(&second, 0, 10), 1);
    assert_int_equal(print_range(&first, 0, 10), 0);
    assert_int_equal(census().item_count, 10);
}

TEST(a_window_holds_wherever_in_an_epoch_it_starts) {
    open_filter(small_settings(SCHEME_BLOCKED, 7 * DAY));
    for (uint32_t start = 0; start < 20 * 500; start += 500) {
        memory->now += DAY / 10 + 12345;
        assert_int_equal(print_range(&first, start, 500), 500);
        if (start % 1000 == 0) {
            assert_true(engine_tidy(first.engine, &first.error));
        }
        memory->now += 7 * DAY - 1;
        assert_int_equal(print_range(&second, start, 500), 0); // which must not extend it
        memory->now += 7 * DAY / 5 + 1;
        assert_int_equal(judge_range(&first, TASK_LOOK, start, 500), 500);
    }
}

TEST(a_steady_crawl_takes_steady_memory) {
    open_filter(small_settings(SCHEME_BLOCKED, DAY));
    uint64_t early_size = 0;
    for (uint32_t hour = 0; hour < 24 * 20; hour++) {
        memory->now += DAY / 24;
        assert_int_equal(print_range(&first, hour * 200, 200), 200);
        early_size = hour < 24 * 3 && census().size > early_size ? census().size : early_size;
        assert_true(hour < 24 * 3 || census().size <= early_size + early_size / 4);
    }
    assert_in_range(census().item_count, 24 * 200, 30 * 200);

    memory->now += 2 * DAY;
    assert_int_equal(census().item_count, 0);
    assert_true(engine_tidy(first.engine, &first.error));
    assert_int_equal(census().layer_size, 0);
}

TEST(a_full_store_still_settles) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    assert_int_equal(judge_range(&first, TASK_CLAIM, 0, 5000), 5000);
    memory->is_full = true;
    engine_mark_printed(first.engine, 4000);
    assert_false(engine_release(first.engine, &first.error));
    assert_int_equal(first.error.kind, ERROR_NO_ROOM);
    memory->is_full = false;
    assert_int_equal(print_range(&second, 0, 5000), 1000);
}

static void fill_layer_table(uint32_t shard) {
    struct head head = {0};
    struct memory_shard *stored = &memory->shards[shard];
    const struct settings *settings = &memory->store.settings;
    assert_true(head_decode(buffer_span(&stored->head), settings, shard, &head, &first.error));
    while (head.layer_count < MAX_LAYERS) {
        struct layer layer = {head.next_part++, 0, 1, 1, .capacity = 1, .item_count = 1};
        head_add_layer(&head, &layer);
        memory_write(&stored->parts[layer.part], &(struct write){WRITE_CREATE, .size = GROUP_SIZE});
    }
    head_encode(&head, settings, shard, &stored->head);
    head_free(&head);
}

TEST(a_filter_that_can_grow_no_further_says_so) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    fill_layer_table(0);
    assert_int_equal(judge_range(&first, TASK_CLAIM, 0, 100), 100);
    engine_mark_printed(first.engine, 100);
    assert_false(engine_release(first.engine, &first.error));
    assert_non_null(strstr(first.error.message, "can grow no further"));
    assert_int_equal(judge_range(&second, TASK_LOOK, 0, 100), 0);
}

TEST(few_lines_read_blocks_and_many_read_the_layer_once) {
    struct settings settings = small_settings(SCHEME_BLOCKED, 0);
    settings.capacity = 200000;
    open_filter(settings);
    assert_int_equal(print_range(&first, 0, 20000), 20000);
    assert_true(engine_tidy(first.engine, &first.error));

    memory->read_size = 0;
    assert_int_equal(judge_range(&second, TASK_LOOK, 0, 10), 0);
    assert_in_range(memory->read_size, 1, 10 * KIB);
    memory->read_size = 0;
    for (int i = 0; i < 3; i++) {
        assert_int_equal(judge_range(&second, TASK_LOOK, 10000, 20000), 10000);
    }
    assert_int_equal(memory->read_size, sizing_first_size(&settings));
}

TEST(a_changed_log_is_damage) {
    open_filter(small_settings(SCHEME_BLOCKED, 0));
    assert_int_equal(print_range(&first, 0, 100), 100);
    memory->shards[1].parts[PART_LOG].data[20] ^= 1;
    assert_int_equal(judge_range(&second, TASK_LOOK, 0, 100), -1);
    assert_int_equal(second.error.kind, ERROR_DAMAGED);
}

#define FILTER_TEST(name) cmocka_unit_test_teardown(name, close_filter)

int main(void) {
    const struct CMUnitTest tests[] = {
        FILTER_TEST(a_claim_blocks_others_but_is_not_remembered),
        FILTER_TEST(insert_does_not_rely_on_anothers_claim),
        FILTER_TEST(a_renewed_claim_outlives_its_lease),
        FILTER_TEST(a_worker_that_wakes_late_gives_up_what_others_took),
        FILTER_TEST(forgetting_outlasts_a_settling_that_comes_after_it),
        FILTER_TEST(a_window_holds_wherever_in_an_epoch_it_starts),
        FILTER_TEST(a_steady_crawl_takes_steady_memory),
        FILTER_TEST(a_full_store_still_settles),
        FILTER_TEST(a_filter_that_can_grow_no_further_says_so),
        FILTER_TEST(few_lines_read_blocks_and_many_read_the_layer_once),
        FILTER_TEST(a_changed_log_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
