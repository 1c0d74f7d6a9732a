#include "base/codec.h"
#include "base/memory.h"
#include "bloom/sorted_run.h"
#include "filter/filter.h"
#include "unit/testing.h"

#include <math.h>
#include <stdlib.h>

TEST(simplehash_gives_the_scripts_offsets) {
    static const struct {
        const char *text;
        uint32_t offsets[7];
    } vectors[] = {
        {"a", {97, 97, 97, 97, 97, 97, 97}},
        {"alskdjflkasjdf", {2578910, 11310086, 9666038, 12202846, 4928742, 24403934, 2486366}},
        {"https://example.com/",
         {18469025, 15091031, 30845435, 29763977, 18041295, 12700481, 4875129}},
        {"https://example.com/café",
         {11572105, 5657177, 30098305, 12407929, 19075497, 4250697, 901017}},
        {"https://例え.example/搜索?q=布隆过滤器",
         {19054492, 16218952, 25219208, 29918684, 29380328, 26663324, 30480092}},
        {"https://example.com/😀",
         {10279366, 20193464, 1174980, 14171006, 7024608, 12984742, 396622}},
        {"\xff", {0xdcff, 0xdcff, 0xdcff, 0xdcff, 0xdcff, 0xdcff, 0xdcff}},
    };
    struct settings settings = {.bits = SIMPLEHASH_DEFAULT_BITS, .seeds = SIMPLEHASH_DEFAULT_SEEDS};
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        uint32_t offsets[7];
        simplehash_scheme.digest(&settings, span_of(vectors[i].text), offsets);
        assert_memory_equal(offsets, vectors[i].offsets, sizeof offsets);
    }
}

static const struct settings sample_settings = {.id = 7,
                                                .format = FORMAT_VERSION,
                                                .shard_count = 64,
                                                .key_bits = 50,
                                                .ignored_params = "sid&utm_*",
                                                .capacity = 5,
                                                .error_rate = 1e-6,
                                                .window = MIN_WINDOW};

TEST(a_root_refuses_every_flipped_byte_and_a_newer_version) {
    struct buffer record = {0};
    struct settings decoded = {0};
    struct error error;
    root_encode(&sample_settings, &record);
    assert_true(root_decode(buffer_span(&record), &decoded, &error));
    assert_int_equal(decoded.window, sample_settings.window);
    assert_string_equal(decoded.ignored_params, sample_settings.ignored_params);
    for (size_t i = 0; i < record.size; i++) {
        record.data[i] ^= 1;
        assert_false(root_decode(buffer_span(&record), &decoded, &error));
        assert_false(root_decode((struct span){record.data, i}, &decoded, &error));
        record.data[i] ^= 1;
    }
    record.data[8] = FORMAT_VERSION + 1;
    assert_false(root_decode(buffer_span(&record), &decoded, &error));
    assert_int_equal(error.kind, ERROR_FATAL);
    assert_non_null(strstr(error.message, "newer"));
    buffer_free(&record);
}

TEST(keys_are_the_narrowest_that_keep_the_rate) {
    struct settings usual = {0};
    assert_true(
        requested_for_new_filter(&(struct requested_settings){0}, &usual, &(struct error){0}));
    assert_int_equal((uint64_t)usual.shard_count << usual.key_bits, (uint64_t)1 << 56);
    for (int digits = 1; digits <= 12; digits++) {
        for (uint64_t capacity = 1; capacity <= MAX_CAPACITY; capacity *= 10) {
            struct settings settings = {.capacity = capacity, .error_rate = pow(10, -digits)};
            settings.shard_count = shard_count_for(&settings);
            settings.key_bits = key_bits_for(&settings);
            uint64_t limit = shard_item_limit(&settings, false) * settings.shard_count;
            double wanted = fmax((double)capacity, 0x1p36);
            assert_true((double)limit <=
                        ldexp(settings.error_rate * settings.shard_count, (int)settings.key_bits));
            assert_true((double)limit < 2 * wanted);
            assert_true((double)limit >= wanted || settings.key_bits == MAX_KEY_BITS);
            assert_true(limit >= capacity || settings.shard_count == MAX_SHARDS);
            assert_in_range(shard_item_limit(&settings, true), 1,
                            shard_item_limit(&settings, false) / 5);
        }
    }
}

// Of a head with up to two parts. A run that states no size gets the right one.
static bool decodes(const struct part parts[2], uint32_t shard) {
    struct head head = {.next_part = PART_FIRST_NUMBERED + 2};
    for (size_t i = 0; i < 2 && parts[i].number > 0; i++) {
        struct part part = parts[i];
        part.key_bits = (uint8_t)sample_settings.key_bits;
        bool has_shape = part.kind == KIND_RUN && part.depth <= part.key_bits - BUCKET_BITS;
        part.size = has_shape && part.size == 0 ? sorted_run_size(&part) : part.size;
        head_add(&head, part);
    }
    struct buffer record = {0};
    head_encode(&head, &sample_settings, shard, &record);
    head_free(&head);
    bool ok = head_decode(buffer_span(&record), &sample_settings, 3, &head);
    head_free(&head);
    buffer_free(&record);
    return ok;
}

#define HALF ((uint64_t)1 << 63)

TEST(a_head_with_a_good_checksum_is_still_not_trusted) {
    enum {
        A = PART_FIRST_NUMBERED,
        B
    };
    static const struct part good[][2] = {
        {{A, .count = 5}, {B, .count = 1, .removal_count = 1}},
        {{B, .depth = 1, .count = 5}, {A, .depth = 2, .first = HALF, .count = 5}},
        {{A, KIND_BLOOM, .group_count = 2, .size = 128}, {B, .count = 5}},
        {{A, KIND_TABLE, .group_count = 8, .size = 512}},
    };
    static const struct part bad[][2] = {
        {{PART_BITMAP, .count = 5}},
        {{B + 1, .count = 5}},
        {{A, .count = 0}},
        {{A, .count = MAX_RUN_COUNT + 1}},
        {{A, .count = 5, .removal_count = 6}},
        {{A, .count = 5, .size = 1000}},
        {{A, .count = 5, .epoch = -1}},
        {{A, .count = 5, .epoch = MAX_TIME}},
        {{A, .depth = 44, .count = 5, .size = 30}},
        {{A, .depth = 1, .first = HALF / 2, .count = 5}},
        {{A, .count = 5}, {B, .depth = 1, .first = HALF, .count = 5}},
        {{A, .depth = 1, .count = 5}, {B, .count = 5}},
        {{A, .depth = 1, .first = HALF, .count = 5}, {B, .depth = 1, .count = 5}},
        {{A, .count = 5, .epoch = 2}, {B, .count = 5, .epoch = 1}},
        {{A, .count = 5}, {B, KIND_BLOOM, .group_count = 2, .size = 128}},
        {{A, KIND_BLOOM, .group_count = 0, .size = 128}},
        {{A, KIND_BLOOM, .group_count = 9, .size = 576}},
        {{A, KIND_BLOOM, .group_count = 2, .size = 0}},
        {{A, KIND_BLOOM, .group_count = 2, .size = 64}},
        {{A, KIND_BLOOM, .group_count = 2, .size = MAX_PART_SIZE + 128}},
        {{A, KIND_TABLE, .group_count = 2, .size = 512}},
        {{A, KIND_LOG, .size = 8}},
    };
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(decodes(good[i], 3));
        assert_false(decodes(good[i], 4));
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(decodes(bad[i], 3));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplehash_gives_the_scripts_offsets),
        cmocka_unit_test(a_root_refuses_every_flipped_byte_and_a_newer_version),
        cmocka_unit_test(keys_are_the_narrowest_that_keep_the_rate),
        cmocka_unit_test(a_head_with_a_good_checksum_is_still_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
