// The contract of store.h. It runs on a local file, or on the Redis that STORE_URL names.
#include "base/clock.h"
#include "base/codec.h"
#include "base/memory.h"
#include "filter/requested.h"
#include "store/local_space.h"
#include "store/local_store.h"
#include "store/redis_store.h"
#include "unit/testing.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LAYER PART_FIRST_LAYER

static char path[64];
static struct redis_address address;
static struct redis_client *client;
static struct store *ours;
static struct store *theirs;
static struct error error;
static uint64_t stamp;

#define CALL(store, operation, ...) (store)->operations->operation(store, __VA_ARGS__, &error)

static bool has_expired(void *context, int64_t silence) {
    (void)context;
    return silence > 60 * SECOND;
}

static struct store *open_store(void) {
    return client ? redis_store_open(client, "the test server", "contract")
                  : local_store_open(path, true);
}

static enum outcome commit(struct store *store, uint64_t *expected, const char *head,
                           struct write write) {
    struct commit one = {
        .stamp = *expected, .head = span_of(head), .writes = &write, .write_count = 1};
    assert_true(CALL(store, commit, &one, 1));
    *expected = one.stamp;
    return one.outcome;
}

static void write_part(struct write write) {
    assert_int_equal(commit(ours, &stamp, "head", write), OUTCOME_DONE);
}

static struct write replacing(const char *text) {
    return (struct write){WRITE_REPLACE, PART_LOG, .bytes = span_of(text)};
}

static void make_filter(enum scheme scheme) {
    struct finding finding;
    bool is_ours;
    ours = open_store();
    theirs = open_store();
    assert_true(CALL(ours, find, &finding));
    assert_int_equal(finding.kind, FOUND_NOTHING);
    assert_true(requested_for_new_filter(&(struct requested_settings){.settings.scheme = scheme},
                                         &ours->settings, &error));
    assert_true(CALL(ours, begin, &is_ours) && is_ours);
    stamp = 0;
    write_part(replacing("log"));
    assert_true(CALL(ours, publish, &is_ours) && is_ours);
    assert_true(CALL(theirs, find, &finding));
    assert_int_equal(theirs->settings.id, ours->settings.id);
}

static int make_blocked(void **state) {
    (void)state;
    make_filter(SCHEME_BLOCKED);
    return 0;
}

static int make_simplehash(void **state) {
    (void)state;
    make_filter(SCHEME_SIMPLEHASH);
    return 0;
}

static int drop_filter(void **state) {
    (void)state;
    bool has_dropped = false;
    assert_true(CALL(ours, drop, false, &has_dropped));
    ours->operations->close(ours);
    theirs->operations->close(theirs);
    return 0;
}

static struct head_read read_head(struct store *store, uint32_t shard, int64_t lock_time) {
    struct head_read read = {.shard = shard};
    assert_true(CALL(store, read_heads, &read, 1, lock_time));
    buffer_free(&read.record);
    return read;
}

static bool part_holds(uint32_t part, size_t offset, struct span expected) {
    struct range_read read = {0, part, offset, expected.size, allocate(expected.size, 1)};
    assert_true(CALL(theirs, read_ranges, &read, 1));
    bool holds = !read.is_short && memcmp(read.data, expected.data, expected.size) == 0;
    free(read.data);
    return holds;
}

TEST(a_name_is_won_once) {
    bool is_ours;
    assert_true(
        requested_for_new_filter(&(struct requested_settings){0}, &theirs->settings, &error));
    assert_true(CALL(theirs, begin, &is_ours));
    assert_true(!is_ours || (CALL(theirs, publish, &is_ours) && !is_ours));
    assert_int_equal(read_head(ours, 0, 0).stamp, stamp);
}

TEST(a_stale_stamp_changes_nothing) {
    uint64_t stale = stamp;
    write_part(replacing("newer"));
    assert_int_equal(commit(theirs, &stale, "stale", replacing("stale")), OUTCOME_CONFLICT);
    assert_int_equal(commit(theirs, &(uint64_t){0}, "anew", replacing("anew")), OUTCOME_CONFLICT);
    struct head_read read = {0};
    assert_true(CALL(theirs, read_heads, &read, 1, 0));
    assert_true(span_equal(buffer_span(&read.record), span_of("head")));
    assert_true(part_holds(PART_LOG, 0, span_of("newer")));
    assert_int_equal(read_head(theirs, 1, 0).status, HEAD_MISSING);
    buffer_free(&read.record);
}

TEST(a_lock_ends_with_its_commit) {
    stamp = read_head(ours, 0, 2 * SECOND).stamp;
    assert_int_equal(read_head(theirs, 0, SECOND).status, HEAD_BUSY);
    assert_int_equal(read_head(theirs, 0, 0).status, HEAD_FOUND);
    write_part(replacing("done"));
    assert_int_equal(read_head(theirs, 0, SECOND).status, HEAD_FOUND);
}

TEST(a_lock_lapses_and_its_holder_can_do_no_harm) {
    stamp = read_head(ours, 0, SECOND / 10).stamp;
    struct head_read read;
    while ((read = read_head(theirs, 0, SECOND)).status == HEAD_BUSY) {
        clock_pause(10 * MILLISECOND);
    }
    assert_int_equal(commit(theirs, &read.stamp, "theirs", replacing("theirs")), OUTCOME_DONE);
    assert_int_equal(commit(ours, &stamp, "late", replacing("late")), OUTCOME_CONFLICT);
    assert_true(part_holds(PART_LOG, 0, span_of("theirs")));
}

TEST(parts_are_made_patched_appended_to_and_deleted) {
    write_part((struct write){WRITE_CREATE, LAYER, .size = 1000});
    struct patch patches[] = {{0, {"a\0\r\n", 4}}, {997, {"end", 3}}};
    write_part((struct write){WRITE_PATCH, LAYER, .size = 2, .patches = patches});
    assert_true(part_holds(LAYER, 0, (struct span){"a\0\r\n\0", 5}));
    assert_true(part_holds(LAYER, 996, (struct span){"\0end", 4}));
    assert_false(part_holds(LAYER, 997, (struct span){"end\0", 4}));
    for (int i = 0; i < 100; i++) {
        write_part((struct write){WRITE_APPEND, PART_LOG, .bytes = span_of("0123456789")});
    }
    assert_true(part_holds(PART_LOG, 0, span_of("log01")));
    assert_true(part_holds(PART_LOG, 1001, span_of("89")));
    write_part((struct write){WRITE_DELETE, LAYER});
    assert_false(part_holds(LAYER, 0, span_of("a")));
}

TEST(values_larger_than_a_request_arrive_whole) {
    struct buffer value = {0};
    while (value.size < 20 * MIB) {
        put_u64(&value, value.size * 0x9e3779b97f4a7c15);
    }
    write_part((struct write){WRITE_REPLACE, PART_LOG, .bytes = buffer_span(&value)});
    assert_true(part_holds(PART_LOG, 0, buffer_span(&value)));

    struct patch whole = {0, {value.data, MIB}};
    write_part((struct write){WRITE_CREATE, LAYER, .size = MIB});
    struct commit one = {0,
                         stamp,
                         span_of("head"),
                         &(struct part_size){LAYER, MIB},
                         1,
                         &(struct write){WRITE_PATCH, LAYER, .size = 1, .patches = &whole},
                         1};
    assert_true(CALL(ours, commit, &one, 1));
    assert_true(part_holds(LAYER, 0, whole.bytes));
    buffer_free(&value);
}

TEST(a_wrong_size_is_damage) {
    const struct part_size sizes[] = {{PART_LOG, 4}, {LAYER, 64}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct write write = replacing("other");
        struct commit one = {0, stamp, span_of("other"), &sizes[i], 1, &write, 1};
        assert_false(CALL(ours, commit, &one, 1));
        assert_int_equal(error.kind, ERROR_DAMAGED);
        assert_true(part_holds(PART_LOG, 0, span_of("log")));
    }
}

TEST(bits_are_numbered_as_setbit_numbers_them) {
    write_part((struct write){WRITE_CREATE, PART_BITMAP, .size = 4 * MIB});
    write_part(
        (struct write){WRITE_SET_BITS, PART_BITMAP, 3, .bit_offsets = (uint32_t[]){0, 7, 9}});
    assert_true(part_holds(PART_BITMAP, 0, (struct span){"\x81\x40\0", 3}));
}

TEST(a_drop_is_noticed) {
    bool has_dropped = false;
    assert_true(CALL(theirs, drop, false, &has_dropped) && has_dropped);
    struct head_read read = {0};
    assert_false(CALL(ours, read_heads, &read, 1, SECOND));
    assert_int_equal(error.kind, ERROR_DAMAGED);
}

// A process that is stopped in mid-commit keeps its pins, and may write there when it wakes.
TEST(pinned_bytes_are_left_to_their_holder) {
    write_part((struct write){WRITE_CREATE, LAYER, .size = 1000});
    int sleeper = open(path, O_RDWR);
    uint64_t start = table_data_start(ours->settings.shard_count);
    size_t size = (size_t)lseek(sleeper, 0, SEEK_END) - start + 5000;
    assert_true(range_lock(sleeper, start, size));

    write_part((struct write){WRITE_PATCH, LAYER, 1, .patches = &(struct patch){5, {"bits", 4}}});
    write_part((struct write){WRITE_APPEND, PART_LOG, .bytes = span_of("+more")});
    char *garbage = memset(allocate(size, 1), 0xff, size);
    assert_int_equal(pwrite(sleeper, garbage, size, (off_t)start), size);
    assert_true(part_holds(LAYER, 4, (struct span){"\0bits\0", 6}));
    assert_true(part_holds(PART_LOG, 0, span_of("log+more")));
    free(garbage);
    close(sleeper);
}

TEST(a_cut_that_is_filled_up_again_still_shows) {
    write_part((struct write){WRITE_CREATE, LAYER, .size = 100000});
    assert_true(part_holds(LAYER, 99999, (struct span){"", 1}));
    assert_true(truncate(path, 50000) == 0 && truncate(path, 200000) == 0);
    assert_false(part_holds(LAYER, 99999, (struct span){"", 1}));
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, make_blocked, drop_filter)

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_name_is_won_once),
        STORE_TEST(a_stale_stamp_changes_nothing),
        STORE_TEST(a_lock_ends_with_its_commit),
        STORE_TEST(a_lock_lapses_and_its_holder_can_do_no_harm),
        STORE_TEST(parts_are_made_patched_appended_to_and_deleted),
        STORE_TEST(values_larger_than_a_request_arrive_whole),
        STORE_TEST(a_wrong_size_is_damage),
        cmocka_unit_test_setup_teardown(bits_are_numbered_as_setbit_numbers_them, make_simplehash,
                                        drop_filter),
        STORE_TEST(a_drop_is_noticed),
    };
    const struct CMUnitTest file_tests[] = {
        STORE_TEST(pinned_bytes_are_left_to_their_holder),
        STORE_TEST(a_cut_that_is_filled_up_again_still_shows),
    };
    const char *url = getenv("STORE_URL");
    if (!url) {
        snprintf(path, sizeof path, "/tmp/bfdedup-contract-%llx", (unsigned long long)random_id());
        return cmocka_run_group_tests(tests, NULL, NULL) +
               cmocka_run_group_tests(file_tests, NULL, NULL);
    }
    if (!redis_address_parse(url, NULL, &address, &error) ||
        !(client = redis_open(&(struct redis_options){&address, .wait_policy = {has_expired}},
                              &error))) {
        return 1;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
