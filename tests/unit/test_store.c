// The contract of store.h. It runs on a local file, or on the Redis that STORE_URL names.
#include "base/memory.h"
#include "filter/create.h"
#include "filter/filter.h"
#include "redis/client.h"
#include "store/local/parts.h"
#include "store/store.h"
#include "unit/quiet.h"
#include "unit/testing.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAYER PART_FIRST_NUMBERED
#define TEXT_PART (LAYER + 1)

#define OK(call) ((call) ? (void)0 : fail_msg("%s", error.message))

static char path[64];
static struct redis_client *client;
static struct retry retry;
static struct settings settings;
static struct store *ours;
static struct store *theirs;
static struct error error;
static uint64_t stamp;
static struct buffer room;
static struct buffer record;

static struct store *open_store(void) {
    return client ? redis_store_open(client, "contract", &retry)
                  : local_store_open(path, true, &retry);
}

static bool commits(struct store *store, uint64_t *expected, const char *head, struct write write) {
    struct commit one = {
        .stamp = *expected, .head = span_of(head), .writes = &write, .write_count = 1};
    OK(store_commit(store, &one, 1, &error));
    *expected = one.stamp;
    return one.is_done;
}

static void write_part(struct write write) {
    assert_true(commits(ours, &stamp, "head", write));
}

static void write_zeros(uint32_t part, size_t size) {
    char *zeros = allocate(size, 1);
    write_part(whole_part(part, (struct span){zeros, size}));
    free(zeros);
}

#define TEXT(text) whole_part(TEXT_PART, span_of(text))

static struct settings new_settings(enum scheme scheme) {
    struct settings made;
    OK(requested_for_new_filter(&(struct requested_settings){.settings.scheme = scheme}, &made,
                                &error));
    made.id = random_id();
    made.state = FILTER_CREATING;
    return made;
}

static int make_filter(enum scheme scheme) {
    struct finding finding;
    bool is_ours;
    ours = open_store();
    theirs = open_store();
    OK(store_find(ours, &finding, &error));
    assert_int_equal(finding.kind, FOUND_NOTHING);
    settings = new_settings(scheme);
    OK(store_write_root(ours, &settings, &is_ours, &error) && is_ours);
    stamp = 0;
    write_part(TEXT("first"));
    OK(create_journal(ours, &settings, &(struct totals){0}, &error));
    settings.state = FILTER_READY;
    OK(store_write_root(ours, &settings, &is_ours, &error) && is_ours);
    OK(store_find(theirs, &finding, &error));
    assert_int_equal(finding.settings.id, settings.id);
    return 0;
}

static int make_blocked(void **state) {
    (void)state;
    return make_filter(SCHEME_BLOCKED);
}

static int make_simplehash(void **state) {
    (void)state;
    return make_filter(SCHEME_SIMPLEHASH);
}

static int drop_filter(void **state) {
    (void)state;
    OK(store_drop(ours, false, &(bool){false}, &error));
    store_close(ours);
    store_close(theirs);
    buffer_free(&room);
    buffer_free(&record);
    return 0;
}

static uint64_t stamp_of(struct store *store, uint32_t shard) {
    struct head_read read = {.shard = shard};
    OK(store_read_heads(store, &read, 1, &error));
    buffer_free(&read.record);
    return read.stamp;
}

static bool part_holds(uint32_t part, uint32_t offset, struct span expected) {
    struct range_read read = {0, part, offset, (uint32_t)expected.size, allocate(expected.size, 1)};
    OK(store_read_ranges(theirs, &read, 1, &error));
    bool holds = !read.is_short && memcmp(read.data, expected.data, expected.size) == 0;
    free(read.data);
    return holds;
}

TEST(a_name_is_won_once) {
    struct settings rival = new_settings(SCHEME_BLOCKED);
    bool is_ours;
    OK(store_write_root(theirs, &rival, &is_ours, &error));
    rival.state = FILTER_READY;
    assert_true(!is_ours || (store_write_root(theirs, &rival, &is_ours, &error) && !is_ours));
    assert_int_equal(stamp_of(ours, 0), stamp);
}

TEST(a_stale_stamp_changes_nothing) {
    uint64_t stale = stamp;
    write_part(TEXT("newer"));
    assert_false(commits(theirs, &stale, "stale", TEXT("stale")));
    assert_false(commits(theirs, &(uint64_t){0}, "anew", TEXT("anew")));
    struct head_read read = {0};
    OK(store_read_heads(theirs, &read, 1, &error));
    assert_true(span_equal(buffer_span(&read.record), span_of("head")));
    assert_true(part_holds(TEXT_PART, 0, span_of("newer")));
    assert_int_equal(stamp_of(theirs, 1), 0);
    buffer_free(&read.record);
}

TEST(parts_are_made_patched_made_anew_and_deleted) {
    write_zeros(LAYER, 1000);
    write_part((struct write){LAYER, 1000, .bytes = {"a\0\r\n", 4}});
    write_part((struct write){LAYER, 1000, .bytes = {"end", 3}, 997});
    assert_true(part_holds(LAYER, 0, (struct span){"a\0\r\n\0", 5}));
    assert_true(part_holds(LAYER, 996, (struct span){"\0end", 4}));
    assert_false(part_holds(LAYER, 997, (struct span){"end\0", 4}));
    write_zeros(LAYER, 500);
    assert_true(part_holds(LAYER, 0, (struct span){"\0\0", 2}));
    assert_false(part_holds(LAYER, 500, (struct span){"", 1}));
    write_part((struct write){LAYER});
    assert_false(part_holds(LAYER, 0, (struct span){"", 1}));
}

TEST(values_larger_than_a_request_arrive_whole) {
    while (room.size < 20 * MIB) {
        put_u64(&room, room.size * 0x9e3779b97f4a7c15);
    }
    write_part(whole_part(TEXT_PART, buffer_span(&room)));
    assert_true(part_holds(TEXT_PART, 0, buffer_span(&room)));

    struct span whole = {room.data, MIB};
    write_zeros(LAYER, MIB);
    write_part((struct write){LAYER, MIB, .bytes = whole});
    assert_true(part_holds(LAYER, 0, whole));
}

// Sizes on both sides of what Redis stages, and numbers in no order.
static struct write numbered_write(uint32_t number) {
    return whole_part(TEXT_PART + 1 + number * 7919 % 10007,
                      (struct span){room.data + number, 30 + number % 7 * 700});
}

TEST(a_shard_takes_thousands_of_parts) {
    enum {
        STEP = 400,
        COUNT = 6 * STEP
    };
    while (room.size < 16 * KIB) {
        put_u64(&room, room.size * 0x9e3779b97f4a7c15);
    }
    for (uint32_t first = 0; first < COUNT; first += STEP) {
        struct write writes[2 * STEP];
        size_t count = 0;
        for (uint32_t i = 0; i < STEP; i++) {
            if (first > 0 && i % 2) {
                writes[count++] = (struct write){numbered_write(first - STEP + i).part};
            }
            writes[count++] = numbered_write(first + i);
        }
        struct commit one = {0, stamp, .head = span_of("head"), writes, count, first == STEP};
        OK(store_commit(ours, &one, 1, &error) && one.is_done);
        stamp = one.stamp;
    }
    OK(store_trim(ours, &error));
    for (uint32_t number = 0; number < COUNT; number++) {
        struct write write = numbered_write(number);
        assert_int_equal(part_holds(write.part, 0, write.bytes),
                         number % 2 == 0 || number >= COUNT - STEP);
    }
}

TEST(a_wrong_size_is_damage) {
    const struct write writes[] = {{TEXT_PART, 4, false, {"x", 1}}, {LAYER, 64, false, {"x", 1}}};
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        struct commit one = {0, stamp, .writes = &writes[i], .write_count = 1};
        assert_false(store_commit(ours, &one, 1, &error));
        assert_int_equal(error.kind, ERROR_DAMAGED);
        assert_true(part_holds(TEXT_PART, 0, span_of("first")));
    }
}

TEST(bits_are_numbered_as_setbit_numbers_them) {
    write_part((struct write){PART_BITMAP, 4 * MIB, .is_new = true});
    OK(store_set_bits(ours, (uint32_t[]){0, 7, 9}, 3, &error));
    assert_true(part_holds(PART_BITMAP, 0, (struct span){"\x81\x40\0", 3}));
}

TEST(a_cleared_shard_is_gone_with_its_parts_and_can_be_made_anew) {
    uint32_t journal = journal_shard(&settings);
    OK(store_clear_shard(ours, 0, &error));
    assert_int_equal(stamp_of(theirs, 0), 0);
    assert_false(part_holds(TEXT_PART, 0, span_of("first")));
    assert_int_not_equal(stamp_of(theirs, journal), 0);
    stamp = 0;
    write_part(TEXT("again"));

    OK(store_clear_shard(ours, journal, &error));
    assert_int_equal(stamp_of(theirs, journal), 0);
    struct range_read read = {journal, segment_part(0), 0, 1, (char[1]){0}};
    OK(store_read_ranges(theirs, &read, 1, &error));
    assert_true(read.is_short);
    assert_true(part_holds(TEXT_PART, 0, span_of("again")));
}

TEST(a_bitmap_outlives_its_shard) {
    write_part((struct write){PART_BITMAP, 4 * MIB, .is_new = true});
    OK(store_set_bits(ours, (uint32_t[]){0}, 1, &error));
    OK(store_clear_shard(ours, 0, &error));
    assert_int_equal(stamp_of(theirs, 0), 0);
    stamp = 0;
    write_part((struct write){PART_BITMAP, 4 * MIB, .is_new = true});
    assert_int_equal(stamp_of(theirs, 0), stamp);
    assert_true(part_holds(PART_BITMAP, 0, span_of("\x80")));
}

TEST(a_drop_is_noticed) {
    bool has_dropped = false;
    OK(store_drop(theirs, false, &has_dropped, &error) && has_dropped);
    assert_false(store_read_heads(ours, &(struct head_read){0}, 1, &error));
    assert_non_null(strstr(error.message, "was dropped or replaced"));
}

// Reads to the segment's end, and on the way appends a record of `item_count` items, unless its
// sequence number is 0. Returns the numbers that it read, as digits; or -1 if the segment is
// broken.
static long exchange(struct store *store, struct journal_cursor *cursor, uint32_t sequence,
                     size_t item_count) {
    record.size = 0;
    record_begin(&record, &(struct record_header){sequence});
    memset(record_add(&record, OP_COUNT, item_count), 1, item_count * sizeof(uint64_t));
    record_end(&record, 0);
    struct exchange exchange = {*cursor, sequence ? &record : NULL, .buffer = &room};
    long digits = 0;
    do {
        OK(store_exchange(store, &exchange, &error));
        for (struct span rest = exchange.tail; rest.size > 0;) {
            struct span next = {rest.data, record_size(rest)};
            struct record_header header;
            assert_true(record_is_intact(next));
            record_read(next, &header);
            digits = 10 * digits + header.sequence;
            rest = span_after(rest, next.size);
        }
        exchange.record = exchange.is_appended ? NULL : exchange.record;
    } while (exchange.has_more);
    *cursor = exchange.cursor;
    return exchange.is_broken ? -1 : digits;
}

TEST(all_read_the_same_records_in_the_same_order) {
    static const size_t item_counts[] = {1, 10000, MAX_APPENDED_SIZE / 8 - 8};
    struct journal_cursor our_cursor = segment_start(0);
    struct journal_cursor their_cursor = segment_start(0);
    for (size_t i = 0; i < COUNT_OF(item_counts); i++) {
        assert_int_equal(exchange(ours, &our_cursor, 1, item_counts[i]), 1);
        assert_int_equal(exchange(ours, &our_cursor, 2, item_counts[i]), 2);
        assert_int_equal(exchange(theirs, &their_cursor, 3, item_counts[i]), 123);
        assert_int_equal(exchange(ours, &our_cursor, 0, 0), 3);
    }
    our_cursor = segment_start(0);
    assert_int_equal(exchange(ours, &our_cursor, 0, 0), 123123123);
}

TEST(a_segment_that_is_gone_or_has_another_past_is_broken) {
    struct journal_cursor cursor = segment_start(0);
    assert_int_equal(exchange(ours, &cursor, 1, 1), 1);
    cursor.mark ^= 1;
    assert_int_equal(exchange(ours, &cursor, 2, 1), -1);
    cursor = segment_start(0);
    assert_int_equal(exchange(ours, &cursor, 0, 0), 1);
    for (size_t item_count = 1; item_count <= 10000; item_count *= 10000) {
        cursor = segment_start(2);
        assert_int_equal(exchange(ours, &cursor, 3, item_count), -1);
        struct range_read read = {journal_shard(&settings), cursor.part, 0, 1, (char[1]){0}};
        OK(store_read_ranges(ours, &read, 1, &error));
        assert_true(read.is_short);
    }
}

// A process that is stopped in mid-write keeps its pins, and may write there when it wakes.
TEST(pinned_bytes_are_left_to_their_holder) {
    struct journal_cursor cursor = segment_start(0);
    write_zeros(LAYER, 1000);
    assert_int_equal(exchange(ours, &cursor, 1, 1), 1);
    int sleeper = open(path, O_RDWR);
    uint64_t start = table_data_start(settings.shard_count);
    size_t size = (size_t)lseek(sleeper, 0, SEEK_END) - start + 5000;
    assert_true(range_lock(sleeper, start, size));

    write_part((struct write){LAYER, 1000, false, {"bits", 4}, 5});
    assert_int_equal(exchange(ours, &cursor, 2, 1), 2);
    char *garbage = memset(allocate(size, 1), 0xff, size);
    assert_int_equal(pwrite(sleeper, garbage, size, (off_t)start), size);
    assert_true(part_holds(LAYER, 4, (struct span){"\0bits\0", 6}));
    cursor = segment_start(0);
    assert_int_equal(exchange(theirs, &cursor, 0, 0), 12);
    free(garbage);
    close(sleeper);
}

// A power cut can lose a record and keep the one after it.
TEST(a_record_behind_a_gap_never_counts_again) {
    struct journal_cursor cursor = segment_start(0);
    assert_int_equal(exchange(ours, &cursor, 1, 1), 1);
    struct journal_cursor gap = cursor;
    assert_int_equal(exchange(ours, &cursor, 2, 1), 2);
    assert_int_equal(exchange(ours, &cursor, 3, 1), 3);

    struct table table;
    int fd = open(path, O_RDWR);
    OK(table_open(&table, fd, path, settings.shard_count, false, &error));
    const struct directory *journal = table_load(&table, journal_shard(&settings), &error);
    uint64_t offset = directory_find(journal, gap.part)->offset + gap.offset;
    assert_int_equal(pwrite(fd, (char[8]){0}, 8, (off_t)offset), 8);
    table_close(&table);
    close(fd);

    assert_int_equal(exchange(theirs, &gap, 4, 1), 4);
    assert_int_equal(exchange(theirs, &gap, 0, 0), 0);
}

TEST(a_cut_that_is_filled_up_again_still_shows) {
    write_zeros(LAYER, 100000);
    assert_true(part_holds(LAYER, 99999, (struct span){"", 1}));
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_true(truncate(path, status.st_size - 50000) == 0 && truncate(path, status.st_size) == 0);
    assert_false(part_holds(LAYER, 99999, (struct span){"", 1}));
}

TEST(a_mended_file_keeps_what_lies_before_the_cut) {
    write_zeros(LAYER, 100000);
    struct write write = whole_part(LAYER, (struct span){(char[9000]){0}, 9000});
    struct commit later = {1, .head = span_of("head"), .writes = &write, .write_count = 1};
    OK(store_commit(ours, &later, 1, &error));
    struct stat status;
    assert_true(stat(path, &status) == 0 && truncate(path, status.st_size - 50000) == 0);
    assert_false(store_read_heads(theirs, &(struct head_read){0}, 1, &error));
    OK(store_mend(ours, &error));
    assert_int_equal(stamp_of(theirs, 0), stamp);
    assert_int_equal(stamp_of(theirs, 1), 0);
    assert_true(part_holds(TEXT_PART, 0, span_of("first")));
    assert_false(part_holds(LAYER, 99999, (struct span){"", 1}));
}

static void export_to(struct store *target) {
    struct settings copy = settings;
    bool is_ours;
    copy.state = FILTER_IMPORTING;
    OK(store_write_root(target, &copy, &is_ours, &error));
    assert_true(commits(target, &(uint64_t){0}, "head", TEXT("copied")));
    copy.state = FILTER_READY;
    OK(store_write_root(target, &copy, &is_ours, &error) && is_ours);
    store_close(target);
}

static bool is_verified(int fd) {
    struct store *store = local_store_on(fd, "-", 0, &retry);
    bool ok = store_find(store, &(struct finding){0}, &error) && store_verify(store, &error);
    store_close(store);
    return ok;
}

TEST(every_byte_of_an_export_is_checked_until_its_first_write) {
    export_to(local_store_export(path, 7, &retry));
    int fd = open(path, O_RDWR);
    off_t size = lseek(fd, 0, SEEK_END);
    for (off_t at = 0; at < size; at++) {
        char byte;
        assert_int_equal(pread(fd, &byte, 1, at), 1);
        assert_int_equal(pwrite(fd, &(char){(char)(byte ^ 1)}, 1, at), 1);
        assert_false(is_verified(fd));
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    }
    assert_true(is_verified(fd));
    assert_int_equal(ftruncate(fd, size + 1), 0);
    assert_false(is_verified(fd));
    assert_int_equal(error.kind, ERROR_DAMAGED);

    OK(store_find(ours, &(struct finding){0}, &error));
    stamp = stamp_of(ours, 0);
    write_part(TEXT("newer"));
    assert_true(is_verified(fd));
    close(fd);
}

TEST(an_export_needs_no_name) {
    int fd = open_scratch_file();
    export_to(local_store_on(fd, "-", 7, &retry));
    assert_true(is_verified(fd));
    assert_int_equal(pwrite(fd, "x", 1, lseek(fd, -1, SEEK_END)), 1);
    assert_false(is_verified(fd));
    close(fd);
}

TEST(a_copy_has_no_right_that_its_source_or_the_replaced_file_denies) {
    static const mode_t cases[][3] = {{0600, 0644, 0600}, {0644, 0640, 0640}, {0444, 0666, 0644}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct store *target = local_store_export(path, 7, &retry);
        target->file_status = (struct stat){.st_mode = cases[i][0], .st_gid = getegid()};
        assert_int_equal(chmod(path, cases[i][1]), 0);
        export_to(target);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_int_equal(status.st_mode & 0777, cases[i][2]);
    }
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, make_blocked, drop_filter)

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_name_is_won_once),
        STORE_TEST(a_stale_stamp_changes_nothing),
        STORE_TEST(parts_are_made_patched_made_anew_and_deleted),
        STORE_TEST(values_larger_than_a_request_arrive_whole),
        STORE_TEST(a_shard_takes_thousands_of_parts),
        STORE_TEST(a_wrong_size_is_damage),
        cmocka_unit_test_setup_teardown(bits_are_numbered_as_setbit_numbers_them, make_simplehash,
                                        drop_filter),
        STORE_TEST(a_cleared_shard_is_gone_with_its_parts_and_can_be_made_anew),
        cmocka_unit_test_setup_teardown(a_bitmap_outlives_its_shard, make_simplehash, drop_filter),
        STORE_TEST(a_drop_is_noticed),
        STORE_TEST(all_read_the_same_records_in_the_same_order),
        STORE_TEST(a_segment_that_is_gone_or_has_another_past_is_broken),
    };
    const struct CMUnitTest file_tests[] = {
        STORE_TEST(pinned_bytes_are_left_to_their_holder),
        STORE_TEST(a_record_behind_a_gap_never_counts_again),
        STORE_TEST(a_cut_that_is_filled_up_again_still_shows),
        STORE_TEST(a_mended_file_keeps_what_lies_before_the_cut),
        STORE_TEST(every_byte_of_an_export_is_checked_until_its_first_write),
        STORE_TEST(an_export_needs_no_name),
        STORE_TEST(a_copy_has_no_right_that_its_source_or_the_replaced_file_denies),
    };
    retry = quiet_retry(60 * SECOND);
    const char *url = getenv("STORE_URL");
    if (!url) {
        snprintf(path, sizeof path, "/tmp/bfdedup-contract-%llx", (unsigned long long)random_id());
        return cmocka_run_group_tests(tests, NULL, NULL) +
               cmocka_run_group_tests(file_tests, NULL, NULL);
    }
    struct redis_options options = {url, .wait_policy = {retry_has_expired, &retry}};
    if (!(client = redis_open(&options, &error))) {
        return 1;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
