#include "base/codec.h"
#include "base/memory.h"
#include "bloom/forgotten.h"
#include "bloom/probe.h"
#include "bloom/simplehash.h"
#include "bloom/sizing.h"
#include "tools/seeded.h"
#include "unit/testing.h"

#include <math.h>
#include <stdlib.h>

static struct entry *random_entries(uint64_t seed, size_t count) {
    struct entry *entries = allocate(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        entries[i].fingerprint = seeded_next(&seed);
        entries[i].block = (uint32_t)seeded_next(&seed);
    }
    return entries;
}

static size_t count_present(const struct view *view, const struct entry *entries, size_t count) {
    uint32_t *indexes = allocate(count, sizeof *indexes);
    for (uint32_t i = 0; i < count; i++) {
        indexes[i] = i;
    }
    size_t absent = probe_keep_absent(view, entries, indexes, count);
    free(indexes);
    return count - absent;
}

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
        simplehash_digest(&settings, span_of(vectors[i].text), offsets, &(struct entry){0});
        assert_memory_equal(offsets, vectors[i].offsets, sizeof offsets);
    }
}

TEST(vector_and_portable_probes_agree) {
    struct entry *entries = random_entries(1, 6000);
    for (uint32_t groups = 1; groups <= MAX_GROUPS; groups++) {
        struct view views[2];
        size_t present[2];
        for (int uses_vectors = 0; uses_vectors <= 1; uses_vectors++) {
            probe_use_vectors(uses_vectors);
            struct view *view = &views[uses_vectors];
            *view = (struct view){.layer = {.block_count = 17, .group_count = groups}};
            view_hold_all(view);
            probe_insert(view, entries, 3000);
            assert_int_equal(count_present(view, entries, 3000), 3000);
            present[uses_vectors] = count_present(view, entries + 3000, 3000);
        }
        assert_memory_equal(views[0].data, views[1].data, views[0].size);
        assert_int_equal(present[0], present[1]);
        assert_in_range(present[0], 1, 2999);
        view_release(&views[0]);
        view_release(&views[1]);
    }
    free(entries);
}

TEST(a_full_layer_errs_as_often_as_computed) {
    enum {
        TRIALS = 2000000
    };
    static const double rates[] = {0.1, 1e-2, 1e-3, 1e-4};
    struct entry *strangers = random_entries(2, TRIALS);
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        struct settings settings = {.shard_count = 1, .capacity = 300000, .error_rate = rates[i]};
        struct view view = {.layer = sizing_next_layer(&settings, &(struct head){0})};
        struct entry *members = random_entries(3, view.layer.capacity);
        view_hold_all(&view);
        probe_insert(&view, members, view.layer.capacity);

        double expected = TRIALS * layer_error_rate(&view.layer, view.layer.capacity);
        double measured = (double)count_present(&view, strangers, TRIALS);
        assert_true(fabs(measured - expected) < 4 * sqrt(expected) + 0.05 * expected);
        assert_true(measured < TRIALS * rates[i]);
        view_release(&view);
        free(members);
    }
    free(strangers);
}

TEST(all_layers_together_keep_the_rate_and_the_size_limit) {
    static const double rates[] = {MAX_ERROR_RATE, 1e-3, 1e-6, MIN_ERROR_RATE};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        struct settings settings = {.shard_count = 64, .capacity = 1, .error_rate = rates[i]};
        struct head head;
        head_init(&head);
        double sum = 0;
        for (; head.layer_count < MAX_LAYERS; head.next_part++) {
            struct layer layer = sizing_next_layer(&settings, &head);
            assert_true(layer.capacity > 0);
            assert_in_range(layer_size(&layer), 1, MAX_LAYER_SIZE);
            sum += layer_error_rate(&layer, layer.capacity);
            head_add_layer(&head, &layer);
        }
        assert_true(sum <= 0.8 * rates[i]);
        head_free(&head);
    }
}

TEST(a_sparse_view_holds_what_a_whole_one_does) {
    struct entry *entries = random_entries(4, 300);
    struct view whole = {.layer = {.block_count = 5000, .group_count = 2}};
    struct view sparse = whole;
    view_hold_all(&whole);
    for (size_t i = 0; i < 300; i++) {
        view_want(&sparse, view_block_of(&sparse, &entries[i]));
    }
    view_hold_wanted(&sparse);
    probe_insert(&whole, entries, 300);
    probe_insert(&sparse, entries, 300);

    size_t size = 0;
    for (struct stretch stretch = {0}; view_next_dirty(&sparse, &stretch); size += stretch.size) {
        assert_memory_equal(stretch.data, whole.data + stretch.offset, stretch.size);
    }
    assert_int_equal(size, view_dirty_count(&whole) * 2 * GROUP_SIZE);
    assert_true(sparse.size < whole.size / 4);
    view_release(&whole);
    view_release(&sparse);
    free(entries);
}

TEST(the_forgotten_set_is_exact) {
    struct entry *entries = random_entries(5, 4000);
    entries[0].fingerprint = 0;
    entries[1].fingerprint = UINT64_MAX;
    struct buffer set = {0};
    forgotten_add(&set, entries, 1000, 10);
    forgotten_add(&set, entries + 1000, 2000, 20);
    forgotten_add(&set, entries + 500, 500, 30);
    forgotten_revive(&set, entries + 750, 1250, 25);
    for (size_t i = 0; i < 4000; i++) {
        int expected = i < 500 ? 10 : i < 1000 ? 30 : i < 2000 ? 0 : i < 3000 ? 20 : 0;
        assert_int_equal(forgotten_at(&set, entries[i].fingerprint), expected);
    }
    forgotten_prune(&set, 20);
    assert_int_equal(forgotten_count(&set), 500);
    buffer_free(&set);
    free(entries);
}

TEST(the_sieve_stops_most_others_and_nothing_forgotten) {
    struct entry *entries = random_entries(6, 2000);
    struct buffer set = {0};
    struct sieve sieve;
    forgotten_add(&set, entries, 1000, 10);
    static const size_t lookup_counts[] = {1, 2000};
    size_t others_passed = 0;
    for (size_t round = 0; round < 2; round++) {
        forgotten_make_sieve(&set, lookup_counts[round], &sieve);
        others_passed = 0;
        for (size_t i = 0; i < 1000; i++) {
            assert_true(sieve_passes(&sieve, entries[i].fingerprint));
            others_passed += sieve_passes(&sieve, entries[1000 + i].fingerprint);
        }
    }
    assert_in_range(others_passed, 0, 50);
    buffer_free(&set);
    free(entries);
}

static const struct settings sample_settings = {
    .id = 7, .shard_count = 64, .capacity = 5, .error_rate = 1e-6, .window = MIN_WINDOW};

TEST(a_root_refuses_every_flipped_byte_and_a_newer_version) {
    struct buffer record = {0};
    struct settings decoded = {0};
    struct error error;
    root_encode(&sample_settings, &record);
    assert_true(root_decode(buffer_span(&record), &decoded, &error));
    assert_int_equal(decoded.window, sample_settings.window);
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

static bool decodes(struct layer layer, struct claim claim, uint32_t log_count) {
    struct head head = {.log.count = log_count, .next_part = PART_FIRST_LAYER + 1};
    struct buffer record = {0};
    head_add_layer(&head, &layer);
    head_add_claim(&head, &claim);
    head_encode(&head, &sample_settings, 3, &record);
    bool ok = head_decode(buffer_span(&record), &sample_settings, 3, &head, &(struct error){0});
    head_free(&head);
    buffer_free(&record);
    return ok;
}

TEST(a_head_with_a_good_checksum_is_still_not_trusted) {
    struct layer layer = {PART_FIRST_LAYER, 0, 10, 2, .capacity = 5};
    struct claim claim = {.start = 2, .count = 3};
    assert_true(decodes(layer, claim, 5));
    assert_false(decodes(layer, claim, 4));
    assert_false(decodes(layer, claim, UINT32_MAX));
    assert_false(decodes(layer, (struct claim){.start = UINT32_MAX, .count = 2}, 5));
    assert_false(decodes((struct layer){PART_LOG, 0, 10, 2, .capacity = 5}, claim, 5));
    assert_false(decodes((struct layer){layer.part, 0, 0, 2, .capacity = 5}, claim, 5));
    assert_false(decodes((struct layer){layer.part, 0, UINT32_MAX, 2, .capacity = 5}, claim, 5));
    assert_false(decodes((struct layer){layer.part, 0, 10, 9, .capacity = 5}, claim, 5));
    assert_false(decodes((struct layer){layer.part, 0, 10, 2, 5, .item_count = 6}, claim, 5));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplehash_gives_the_scripts_offsets),
        cmocka_unit_test(vector_and_portable_probes_agree),
        cmocka_unit_test(a_full_layer_errs_as_often_as_computed),
        cmocka_unit_test(all_layers_together_keep_the_rate_and_the_size_limit),
        cmocka_unit_test(a_sparse_view_holds_what_a_whole_one_does),
        cmocka_unit_test(the_forgotten_set_is_exact),
        cmocka_unit_test(the_sieve_stops_most_others_and_nothing_forgotten),
        cmocka_unit_test(a_root_refuses_every_flipped_byte_and_a_newer_version),
        cmocka_unit_test(a_head_with_a_good_checksum_is_still_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
