// Jobs on a whole filter: check, repair, copy and merge.
#include "filter/check.h"
#include "filter/copy.h"
#include "filter/merge.h"
#include "unit/memory_store.h"
#include "unit/testing.h"

#include <sys/prctl.h>

#define DAY (86400 * SECOND)

static struct error last_error;

static struct settings settings_of(uint32_t shard_count, int64_t window) {
    struct settings settings = memory_settings(SCHEME_BLOCKED, window);
    settings.shard_count = shard_count;
    return settings;
}

// How many of these URLs a new process finds seen; -1 if it fails.
static int count_seen(struct memory *memory, uint32_t first, uint32_t count) {
    struct process reader;
    process_connect(&reader, memory);
    work_fill(&reader.work, &memory->settings, NULL, first, count);
    bool ok = process_open(&reader, false) &&
              engine_classify(reader.engine, TASK_LOOK, SCOPE_ALL, &reader.work, &last_error);
    int seen_count = ok ? (int)work_count_verdicts(&reader.work, VERDICT_SEEN) : -1;
    process_kill(&reader);
    return seen_count;
}

static struct check check(struct memory *memory, bool repairs) {
    struct process process;
    struct check found;
    process_connect(&process, memory);
    assert_true(filter_check(&process.filter, repairs, &found, &process.error));
    return found;
}

// NULL if it fails, and then nothing that looks whole is left.
static struct memory *try_copy(struct memory *memory) {
    struct memory *copy = memory_new_empty();
    copy->clock_offset = memory->clock_offset;
    struct process source;
    struct process target;
    process_connect(&source, memory);
    process_connect(&target, copy);
    if (filter_copy(&source.filter, &target.filter, &last_error)) {
        return copy;
    }
    assert_true(!copy->settings.id || copy->settings.state == FILTER_IMPORTING);
    memory_free(copy);
    return NULL;
}

static struct memory *copy_of(struct memory *memory) {
    struct memory *copy = try_copy(memory);
    assert(copy);
    return copy;
}

// How many it has added; -1 if it fails.
static int merge(struct memory *from, struct memory *into) {
    struct process source;
    struct process target;
    process_connect(&source, from);
    process_connect(&target, into);
    uint64_t added_count = 0;
    bool ok = merge_check_source(&source.filter, &into->settings, &last_error) &&
              merge_filter(&source.filter, &target.filter, &added_count, &last_error);
    return ok ? (int)added_count : -1;
}

// URLs below 50 are forgotten, some by a frozen table and some by runs; those up to 1000 are seen.
static struct memory *layered_filter(size_t range_entries) {
    struct memory *memory = memory_new_old(settings_of(2, 0), (struct old_filter){2, 300, 20});
    memory_fold_in(memory, TASK_FORGET, 20, 10, range_entries);
    memory_fold_in(memory, TASK_INSERT, 25, 975, range_entries);
    memory_fold_in(memory, TASK_FORGET, 25, 25, range_entries);
    memory_fold_in(memory, TASK_FORGET, 990, 2, range_entries);
    memory_fold_in(memory, TASK_INSERT, 990, 2, range_entries);
    assert_int_equal(count_seen(memory, 0, 1100), 950);
    return memory;
}

enum harm {
    HARM_DELETED,
    HARM_CUT_SHORT,
    HARM_CHANGED,
    HARM_COUNT,
};

static void harm(struct buffer *bytes, enum harm kind) {
    bytes->data[bytes->size / 2] ^= kind == HARM_CHANGED;
    bytes->size = kind == HARM_DELETED ? 0 : bytes->size - (kind == HARM_CUT_SHORT);
}

// Returns how many URLs the repair has lost.
static int assert_repair_keeps_forgets(struct memory *memory, uint32_t bad_count,
                                       uint64_t *estimate) {
    assert_int_equal(check(memory, false).bad_count, bad_count);
    assert_null(try_copy(memory));
    assert_int_equal(count_seen(memory, 0, 1100), -1);
    struct check repair = check(memory, true);
    assert_false(repair.has_lost_journal);
    assert_int_equal(check(memory, false).bad_count, 0);
    assert_false(memory_has_strays(memory));
    assert_int_equal(count_seen(memory, 0, 50) + count_seen(memory, 1000, 100), 0);
    int lost_count = 950 - count_seen(memory, 50, 950);
    memory_fold_in(memory, TASK_INSERT, 0, 1100, 0);
    assert_int_equal(count_seen(memory, 0, 1100), 1100);
    memory_free(memory);
    *estimate = repair.lost_count;
    return lost_count;
}

TEST(a_repair_of_any_part_or_two_leaves_no_forgotten_url_seen) {
    struct memory *whole = layered_filter(100);
    struct head head = memory_head(whole, 0);
    assert_in_range(head.count, 8, 20);
    for (uint32_t i = 0; i < head.count; i++) {
        for (uint32_t j = i; j < head.count; j++) {
            struct memory *memory = memory_clone(whole);
            harm(memory_part(memory, 0, head.parts[i].number), (i + j) % HARM_COUNT);
            if (j != i) {
                harm(memory_part(memory, 0, head.parts[j].number), HARM_DELETED);
            }
            uint64_t estimate;
            int lost_count = assert_repair_keeps_forgets(memory, 1 + (j != i), &estimate);
            assert_in_range(lost_count, 0, estimate);
            if (head.parts[i].removal_count + head.parts[j].removal_count == 0) {
                assert_int_equal(estimate, head.parts[i].count + (j != i) * head.parts[j].count);
            }
        }
    }
    head_free(&head);
    memory_free(whole);
}

TEST(a_repair_of_a_head_loses_one_shard_and_says_about_how_much) {
    for (enum harm kind = 0; kind < HARM_COUNT; kind++) {
        struct memory *memory = layered_filter(0);
        harm(&memory->shards[1].head, kind);
        uint64_t estimate;
        assert_in_range(assert_repair_keeps_forgets(memory, 1, &estimate), 420, 530);
        assert_in_range(estimate, 420, 600);
    }
}

TEST(a_repair_of_the_journal_keeps_what_can_be_read_or_says_that_it_is_lost) {
    for (uint32_t lost_segment = 1; lost_segment <= 2; lost_segment++) {
        struct memory *memory = memory_new(settings_of(2, 0));
        memory_fold_in(memory, TASK_INSERT, 0, 100, 0);
        memory_leave_in_journal(memory, TASK_FORGET, 0, 10);
        memory_leave_in_journal(memory, TASK_INSERT, 100, 20);
        buffer_free(memory_segment(memory, segment_part(lost_segment)));
        bool had_records = lost_segment == 1;
        assert_int_equal(check(memory, true).has_lost_journal, had_records);
        assert_int_equal(check(memory, false).bad_count, 0);
        assert_int_equal(count_seen(memory, 0, 10), had_records ? 10 : 0);
        assert_int_equal(count_seen(memory, 10, 200), had_records ? 90 : 110);
        memory_free(memory);
    }
}

TEST(a_repair_of_an_older_format_leaves_no_forgotten_url_seen) {
    static const uint32_t cases[][2] = {{1, PART_FORMAT_1_LOG},
                                        {1, PART_FORMAT_1_FORGOTTEN},
                                        {1, OLD_BLOOM_PART},
                                        {2, OLD_BLOOM_PART},
                                        {2, OLD_TABLE_PART}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct memory *memory =
            memory_new_old(settings_of(2, 0), (struct old_filter){cases[i][0], 1000, 50});
        harm(memory_part(memory, 0, cases[i][1]), HARM_CUT_SHORT);
        uint64_t estimate;
        assert_in_range(assert_repair_keeps_forgets(memory, 1, &estimate), 1, 530);
    }
}

TEST(a_copy_has_the_layers_the_runs_and_the_journal_but_no_claim) {
    for (uint32_t format = 1; format <= FORMAT_VERSION; format++) {
        struct memory *memory =
            format == FORMAT_VERSION
                ? layered_filter(100)
                : memory_new_old(settings_of(2, 0), (struct old_filter){format, 1000, 50});
        if (format == FORMAT_VERSION) {
            memory_leave_in_journal(memory, TASK_INSERT, 0, 50);
            memory_leave_in_journal(memory, TASK_FORGET, 0, 50);
            memory_leave_in_journal(memory, TASK_CLAIM, 0, 1100);
        }
        struct memory *copy = copy_of(memory);
        assert_int_equal(memory->settings.format, format);
        assert_int_equal(count_seen(copy, 0, 1100), 950);
        assert_int_equal(count_seen(copy, 50, 950), 950);
        struct check found = check(copy, false);
        assert_true(found.bad_count == 0 && !found.lacks_checksums);
        memory_free(copy);
        memory_free(memory);
    }
}

TEST(a_merge_takes_what_the_source_has_seen_and_nothing_twice) {
    struct memory *target = layered_filter(100);
    struct memory *source = memory_new(settings_of(2, 0));
    memory_fold_in(source, TASK_INSERT, 0, 50, 30);
    memory_fold_in(source, TASK_INSERT, 900, 400, 30);
    memory_fold_in(source, TASK_FORGET, 950, 100, 30);
    memory_leave_in_journal(source, TASK_FORGET, 40, 10);
    memory_leave_in_journal(source, TASK_INSERT, 1300, 10);
    memory_leave_in_journal(source, TASK_CLAIM, 1310, 10);
    memory_leave_in_journal(target, TASK_FORGET, 900, 5);
    assert_int_equal(merge(source, target), 40 + 5 + 260);
    assert_int_equal(count_seen(target, 0, 40), 40);
    assert_int_equal(count_seen(target, 50, 950), 950);
    assert_int_equal(count_seen(target, 1050, 260), 260);
    assert_int_equal(count_seen(target, 0, 1400), 1250);
    uint64_t stamp = target->shards[0].stamp;
    assert_int_equal(merge(source, target), 0);
    assert_int_equal(target->shards[0].stamp, stamp);
    memory_free(source);
    memory_free(target);
}

TEST(merged_and_copied_urls_keep_their_age) {
    struct memory *source = memory_new(settings_of(2, 5 * DAY));
    struct memory *target = memory_new(settings_of(2, 5 * DAY));
    memory_fold_in(source, TASK_INSERT, 0, 100, 0);
    memory_fold_in(target, TASK_INSERT, 100, 50, 0);
    test_time += 3 * DAY;
    memory_fold_in(source, TASK_INSERT, 100, 100, 0);
    memory_fold_in(target, TASK_INSERT, 80, 20, 0);
    memory_fold_in(target, TASK_FORGET, 80, 10, 0);
    assert_int_equal(merge(source, target), 80 + 10 + 50);
    assert_int_equal(count_seen(target, 0, 200), 200);
    struct memory *copy = copy_of(target);
    test_time += 3 * DAY;
    assert_int_equal(count_seen(copy, 0, 80), 0);
    assert_int_equal(count_seen(copy, 80, 120), 120);
    test_time += 3 * DAY;
    assert_int_equal(count_seen(copy, 0, 200), 0);
    memory_free(copy);
    memory_free(source);
    memory_free(target);
}

TEST(keys_can_be_merged_into_narrower_ones_but_not_into_wider) {
    struct settings narrow = settings_of(2, 0);
    narrow.key_bits = 40;
    struct memory *memories[] = {memory_new(settings_of(2, 0)), memory_new(narrow)};
    memory_fold_in(memories[0], TASK_INSERT, 0, 1000, 100);
    assert_int_equal(merge(memories[0], memories[1]), 1000);
    assert_int_equal(count_seen(memories[1], 0, 2000), 1000);
    assert_int_equal(merge(memories[1], memories[0]), -1);
    assert_non_null(strstr(last_error.message, "too narrow"));
    memory_free(memories[0]);
    memory_free(memories[1]);
}

// Only at this size is a shard read in several stretches, and do a copy's and a merge's ranges
// split.
TEST(a_large_shard_is_copied_and_merged_in_stretches) {
    enum {
        COUNT = 1250000
    };
    struct memory *source = memory_new(settings_of(1, 0));
    memory_fold_in(source, TASK_INSERT, 0, COUNT, 100000);
    memory_leave_in_journal(source, TASK_FORGET, 0, 1000);
    struct memory *results[] = {copy_of(source), memory_new(source->settings)};
    assert_int_equal(merge(source, results[1]), COUNT - 1000);
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        struct head head = memory_head(results[i], 0);
        uint32_t count = 0;
        for (uint32_t index = 0; index < head.count; index++) {
            assert_true(head.parts[index].depth > 0);
            count += head.parts[index].count;
        }
        assert_int_equal(count, COUNT - 1000);
        assert_int_equal(count_seen(results[i], 0, 50000), 49000);
        head_free(&head);
        memory_free(results[i]);
    }
    memory_free(source);
}

int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // each short-lived engine would clear a huge page
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repair_of_any_part_or_two_leaves_no_forgotten_url_seen),
        cmocka_unit_test(a_repair_of_a_head_loses_one_shard_and_says_about_how_much),
        cmocka_unit_test(a_repair_of_the_journal_keeps_what_can_be_read_or_says_that_it_is_lost),
        cmocka_unit_test(a_repair_of_an_older_format_leaves_no_forgotten_url_seen),
        cmocka_unit_test(a_copy_has_the_layers_the_runs_and_the_journal_but_no_claim),
        cmocka_unit_test(a_merge_takes_what_the_source_has_seen_and_nothing_twice),
        cmocka_unit_test(merged_and_copied_urls_keep_their_age),
        cmocka_unit_test(keys_can_be_merged_into_narrower_ones_but_not_into_wider),
        cmocka_unit_test(a_large_shard_is_copied_and_merged_in_stretches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
