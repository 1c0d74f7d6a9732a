// What updates leave in the runs. A key's entries are compared as text: newest first, each with its
// epoch unless that is the first.
#include "bloom/sorted_run.h"
#include "tools/seeded.h"
#include "unit/memory_store.h"
#include "unit/testing.h"

#define EPOCH (100 * SECOND)
#define WINDOW (EPOCHS_PER_WINDOW * EPOCH)
#define KEY ((uint64_t)0x1234 << 48)

static struct memory *memory;
static struct process process;
static struct cache cache;
static struct update update;
static int64_t first_epoch;
static size_t range_entries;
static uint64_t random_state;

static int64_t now(void) {
    return store_now(process.filter.store);
}

static void begin_update(void) {
    update = (struct update){changes_new(&memory->settings, now()), .end_shard = 1,
                             .range_entries = range_entries};
}

static void open_filter(int64_t window, bool has_frozen_parts) {
    struct settings settings = memory_settings(SCHEME_BLOCKED, window);
    settings.shard_count = 1;
    memory = has_frozen_parts ? memory_new_old(settings, (struct old_filter){2, 10})
                              : memory_new(settings);
    memory_fold_in(memory, TASK_INSERT, 0, 0, 0);
    process_connect(&process, memory);
    cache_init(&cache, process.filter.store, &memory->settings);
    first_epoch = epoch_at(&settings, now());
    range_entries = 0;
    begin_update();
}

static int close_filter(void **state) {
    (void)state;
    changes_free(&update.changes);
    cache_free(&cache);
    memory_free(memory);
    return 0;
}

static void add(uint64_t entry, int64_t epoch, bool was_forgotten) {
    changes_add(&update.changes, 0, entry, first_epoch + epoch, was_forgotten);
}

// Writes what was added, with so many other keys of that epoch. A larger lot merges more runs.
static void write_with_others(size_t count, int64_t epoch) {
    for (size_t i = 0; i < count; i++) {
        add(key_of(seeded_next(&random_state), memory->settings.key_bits), epoch, false);
    }
    assert_true(update_run(&update, &cache, &process.error));
    assert_false(memory_has_strays(memory));
    begin_update();
}

static void write_entry(uint64_t entry, size_t other_count) {
    add(entry, 0, false);
    write_with_others(other_count, 0);
}

static void pass_epochs(int64_t count) {
    memory->clock_offset += count * EPOCH;
    changes_free(&update.changes);
    begin_update();
}

static enum presence presence_in(const struct part *run, uint64_t key) {
    struct buffer *stored = memory_part(memory, 0, run->number);
    buffer_reserve(stored, PART_PADDING);
    struct probe probe = {key};
    sorted_run_probe(run, stored->data, &probe, 1, URL_KNOWN);
    return probe.presence;
}

static const char *entries(void) {
    static struct buffer text;
    text.size = 0;
    buffer_printf(&text, "[");
    const struct head *head = &cache.shards[0].head;
    struct range range = head_range(head, KEY);
    for (uint32_t i = range.end; i-- > range.begin;) {
        enum presence presence = presence_in(&head->parts[i], KEY);
        long epoch = (long)(head->parts[i].epoch - first_epoch);
        if (presence != URL_ABSENT) {
            buffer_printf(&text, "%s %s", text.size > 1 ? "," : "",
                          presence == URL_KNOWN ? "seen" : "removed");
            buffer_printf(&text, epoch ? " in %ld" : "", epoch);
        }
    }
    buffer_printf(&text, " ]");
    return text.data;
}

#define assert_entries(text) assert_string_equal(entries(), text)

TEST(the_last_change_of_a_key_counts) {
    open_filter(0, false);
    write_entry(KEY, 1000);
    add(KEY | REMOVAL, 0, false);
    add(KEY, 0, true);
    write_with_others(50, 0);
    assert_entries("[ seen, seen ]");
    add(KEY, 0, false);
    write_entry(KEY | REMOVAL, 0);
    assert_entries("[ removed, seen, seen ]");
}

TEST(a_removal_stays_until_nothing_older_is_left) {
    open_filter(0, false);
    write_entry(KEY, 5000);
    write_entry(KEY, 100);
    write_entry(KEY | REMOVAL, 0);
    assert_entries("[ removed, seen, seen ]");
    write_with_others(100, 0);
    assert_entries("[ removed, seen ]");
    write_with_others(5000, 0);
    assert_entries("[ ]");
    assert_int_equal(cache.item_count, 10200);
}

TEST(a_url_that_comes_back_outweighs_its_removal) {
    open_filter(0, false);
    write_entry(KEY, 5000);
    write_entry(KEY | REMOVAL, 100);
    write_entry(KEY, 0);
    assert_entries("[ seen, removed, seen ]");
    write_with_others(100, 0);
    assert_entries("[ seen, seen ]");
    write_with_others(5000, 0);
    assert_entries("[ seen ]");
}

TEST(a_removal_with_nothing_beneath_it_is_not_written) {
    open_filter(0, false);
    write_entry(KEY | REMOVAL, 0);
    assert_int_equal(cache.part_count, 0);
    write_entry(KEY, 0);
    write_entry(KEY | REMOVAL, 0);
    assert_int_equal(cache.part_count, 0);
}

TEST(a_removal_stays_above_a_frozen_layer_through_merges_and_splits) {
    open_filter(0, true);
    write_entry(KEY | REMOVAL, 0);
    assert_entries("[ removed ]");
    write_with_others(100, 0);
    assert_entries("[ removed ]");
    range_entries = update.range_entries = 10;
    write_with_others(100, 0);
    assert_entries("[ removed ]");
    assert_in_range(head_range(&cache.shards[0].head, KEY).depth, 3, 7);
}

TEST(a_removal_lasts_as_long_as_the_frozen_layer_beneath_it) {
    open_filter(WINDOW, true);
    pass_epochs(3);
    write_entry(KEY | REMOVAL, 0);
    assert_entries("[ removed ]");
    pass_epochs(3);
    write_with_others(0, 0);
    assert_int_equal(cache.part_count, 0);
}

TEST(runs_merge_only_within_an_epoch_and_one_that_has_ended_becomes_one) {
    open_filter(WINDOW, false);
    write_entry(KEY, 1000);
    write_entry(KEY, 10);
    assert_entries("[ seen, seen ]");
    pass_epochs(1);
    add(KEY, 1, false);
    write_with_others(5000, 1);
    assert_entries("[ seen in 1, seen ]");
    assert_int_equal(cache.part_count, 2);
    pass_epochs(4);
    write_with_others(0, 0);
    assert_entries("[ seen in 1, seen ]");
    pass_epochs(1);
    memory->read_size = 0;
    write_with_others(0, 0);
    assert_entries("[ seen in 1 ]");
    assert_int_equal(memory->read_size, 0);
}

TEST(a_removal_is_dated_as_the_newest_run_and_goes_with_the_older_epochs) {
    open_filter(WINDOW, false);
    write_entry(KEY, 100);
    pass_epochs(2);
    write_with_others(100, 2);
    pass_epochs(1);
    write_entry(KEY | REMOVAL, 0);
    assert_entries("[ removed in 2, seen ]");
    pass_epochs(3);
    write_with_others(100, 2);
    assert_entries("[ ]");
}

TEST(a_forgotten_url_that_comes_back_older_is_dated_as_its_removal) {
    open_filter(WINDOW, false);
    write_entry(KEY, 100);
    pass_epochs(2);
    write_with_others(100, 2);
    write_entry(KEY | REMOVAL, 0);
    add(KEY, 1, true);
    write_with_others(0, 0);
    assert_entries("[ seen in 2, seen ]");
}

TEST(a_url_that_came_back_and_has_expired_is_still_forgotten) {
    open_filter(WINDOW, false);
    write_entry(KEY, 100);
    add(KEY, -10, true);
    write_with_others(0, 0);
    assert_entries("[ removed, seen ]");
}

TEST(runs_that_a_wrong_clock_dated_ahead_keep_their_order) {
    open_filter(WINDOW, false);
    pass_epochs(1);
    add(KEY, 1, false);
    write_with_others(100, 1);
    pass_epochs(3);
    write_with_others(100, 4);
    write_entry(KEY | REMOVAL, 0);
    assert_entries("[ removed in 4, seen in 1 ]");
    pass_epochs(-4);
    write_with_others(0, 0);
    assert_entries("[ removed in 1, seen in 1 ]");
}

TEST(a_full_store_gets_no_large_merge_and_no_split) {
    open_filter(0, false);
    write_entry(KEY, 20000);
    update.saves_room = true;
    update.range_entries = 100;
    write_entry(KEY, 20000);
    assert_entries("[ seen, seen ]");
    assert_int_equal(cache.part_count, 2);
    write_with_others(20000, 0);
    assert_entries("[ seen ]");
}

// With so many ranges, a shard takes several commits.
TEST(ranges_split_as_they_fill_and_keep_every_key_once) {
    open_filter(0, false);
    range_entries = update.range_entries = 20;
    uint64_t first_state = random_state;
    for (int i = 0; i < 10; i++) {
        write_with_others(2000, 0);
    }
    assert_int_equal(cache.item_count, 20000);
    const struct head *head = &cache.shards[0].head;
    for (int i = 0; i < 20000; i++) {
        uint64_t key = seeded_next(&first_state);
        struct range range = head_range(head, key);
        size_t entry_count = 0;
        size_t found_count = 0;
        for (uint32_t index = range.begin; index < range.end; index++) {
            entry_count += head->parts[index].count;
            found_count += presence_in(&head->parts[index], key) == URL_KNOWN;
        }
        assert_int_equal(found_count, 1);
        assert_in_range(entry_count, 1, 2 * range_entries);
    }
}

TEST(keys_that_cluster_split_a_range_only_as_far_as_its_buckets) {
    open_filter(0, false);
    range_entries = update.range_entries = 20;
    unsigned key_bits = memory->settings.key_bits;
    for (uint64_t i = 0; i < 1000; i++) {
        add(KEY + (i << (64 - key_bits)), 0, false);
    }
    write_with_others(0, 0);
    assert_int_equal(head_range(&cache.shards[0].head, KEY).depth, key_bits - BUCKET_BITS);
    write_with_others(1000, 0); // into the gaps
    assert_entries("[ seen ]");
    assert_int_equal(cache.item_count, 2000);
}

TEST(a_run_that_is_out_of_order_stops_its_merge_though_its_checksum_is_right) {
    open_filter(0, false);
    write_entry(KEY, 100);
    struct head head = memory_head(memory, 0);
    struct buffer *stored = memory_part(memory, 0, head.parts[0].number);
    memset(stored->data + sorted_run_directory_size(head.parts), 0xff, 8);
    head.parts[0].checksum = part_checksum(head.parts, stored->data);
    head_encode(&head, &memory->settings, 0, &memory->shards[0].head);
    head_free(&head);
    uint64_t stamp = memory->shards[0].stamp;
    for (uint64_t i = 0; i < 100; i++) {
        add(i << 56, 0, false);
    }
    assert_false(update_run(&update, &cache, &process.error));
    assert_int_equal(process.error.kind, ERROR_DAMAGED);
    assert_int_equal(memory->shards[0].stamp, stamp);
}

TEST(a_head_that_could_not_be_read_is_not_written) {
    open_filter(0, false);
    head_encode(&(struct head){.next_part = INT32_MAX - 1}, &memory->settings, 0,
                &memory->shards[0].head);
    add(KEY, 0, false);
    assert_false(update_run(&update, &cache, &process.error));
    assert_int_equal(process.error.kind, ERROR_DAMAGED);
    assert_true(cache_read_heads(&cache, 0, 1, &process.error));
}

#define FILTER_TEST(name) cmocka_unit_test_teardown(name, close_filter)

int main(void) {
    const struct CMUnitTest tests[] = {
        FILTER_TEST(the_last_change_of_a_key_counts),
        FILTER_TEST(a_removal_stays_until_nothing_older_is_left),
        FILTER_TEST(a_url_that_comes_back_outweighs_its_removal),
        FILTER_TEST(a_removal_with_nothing_beneath_it_is_not_written),
        FILTER_TEST(a_removal_stays_above_a_frozen_layer_through_merges_and_splits),
        FILTER_TEST(a_removal_lasts_as_long_as_the_frozen_layer_beneath_it),
        FILTER_TEST(runs_merge_only_within_an_epoch_and_one_that_has_ended_becomes_one),
        FILTER_TEST(a_removal_is_dated_as_the_newest_run_and_goes_with_the_older_epochs),
        FILTER_TEST(a_forgotten_url_that_comes_back_older_is_dated_as_its_removal),
        FILTER_TEST(a_url_that_came_back_and_has_expired_is_still_forgotten),
        FILTER_TEST(runs_that_a_wrong_clock_dated_ahead_keep_their_order),
        FILTER_TEST(a_full_store_gets_no_large_merge_and_no_split),
        FILTER_TEST(ranges_split_as_they_fill_and_keep_every_key_once),
        FILTER_TEST(keys_that_cluster_split_a_range_only_as_far_as_its_buckets),
        FILTER_TEST(a_run_that_is_out_of_order_stops_its_merge_though_its_checksum_is_right),
        FILTER_TEST(a_head_that_could_not_be_read_is_not_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
