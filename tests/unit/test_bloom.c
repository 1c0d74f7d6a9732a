#include "base/codec.h"
#include "base/memory.h"
#include "bloom/probe.h"
#include "bloom/sizing.h"
#include "filter/filter.h"
#include "tools/seeded.h"
#include "unit/testing.h"

#include <math.h>
#include <stdlib.h>

static struct digest *random_digests(uint64_t seed, size_t count) {
    struct digest *digests = allocate(count, sizeof *digests);
    for (size_t i = 0; i < count; i++) {
        digests[i].fingerprint = seeded_next(&seed);
        digests[i].block = (uint32_t)seeded_next(&seed);
    }
    return digests;
}

static size_t count_present(const struct view *view, const struct digest *digests, size_t count) {
    uint32_t *indexes = allocate(count, sizeof *indexes);
    for (uint32_t i = 0; i < count; i++) {
        indexes[i] = i;
    }
    size_t absent = probe_keep_absent(view, digests, indexes, count);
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
        simplehash_scheme.digest(&settings, span_of(vectors[i].text), offsets);
        assert_memory_equal(offsets, vectors[i].offsets, sizeof offsets);
    }
}

TEST(vector_and_portable_probes_agree) {
    struct digest *digests = random_digests(1, 6000);
    for (uint32_t groups = 1; groups <= MAX_GROUPS; groups++) {
        struct view views[2];
        size_t present[2];
        for (int uses_vectors = 0; uses_vectors <= 1; uses_vectors++) {
            probe_use_vectors(uses_vectors);
            struct view *view = &views[uses_vectors];
            *view = (struct view){.layer = {.block_count = 17, .group_count = groups}};
            view_hold_all(view);
            probe_insert(view, digests, 3000);
            assert_int_equal(count_present(view, digests, 3000), 3000);
            present[uses_vectors] = count_present(view, digests + 3000, 3000);
        }
        assert_memory_equal(views[0].data, views[1].data, views[0].size);
        assert_int_equal(present[0], present[1]);
        assert_in_range(present[0], 1, 2999);
        view_release(&views[0]);
        view_release(&views[1]);
    }
    free(digests);
}

TEST(a_full_layer_errs_as_often_as_computed) {
    enum {
        TRIALS = 2000000
    };
    static const double rates[] = {0.1, 1e-2, 1e-3, 1e-4};
    struct digest *strangers = random_digests(2, TRIALS);
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        struct settings settings = {.shard_count = 1, .capacity = 300000, .error_rate = rates[i]};
        struct view view = {.layer = sizing_next_layer(&settings, &EMPTY_HEAD, 0, 0, 0)};
        struct digest *members = random_digests(3, view.layer.capacity);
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
        struct head head = EMPTY_HEAD;
        double sum = 0;
        while (head.layer_count < MAX_LAYERS) {
            struct layer layer = sizing_next_layer(&settings, &head, 0, 0, 0);
            assert_true(layer.capacity > 0);
            assert_in_range(layer_size(&layer), 1, MAX_LAYER_SIZE);
            sum += layer_error_rate(&layer, layer.capacity);
            head_add_layer(&head, layer);
        }
        assert_true(sum <= 0.8 * rates[i]);
        head_free(&head);
    }
}

TEST(a_filter_that_grows_stays_under_ten_bytes_a_url) {
    struct settings settings = {.shard_count = 64, .capacity = 1000000, .error_rate = 1e-6};
    struct head heads[64];
    uint64_t rooms[64] = {0};
    for (uint32_t shard = 0; shard < settings.shard_count; shard++) {
        heads[shard] = EMPTY_HEAD;
    }
    for (uint64_t count = settings.capacity; count < 1000000000; count += count / 100) {
        uint64_t size = 0;
        for (uint32_t shard = 0; shard < settings.shard_count; shard++) {
            while (rooms[shard] < count / settings.shard_count) {
                struct layer layer = sizing_next_layer(&settings, &heads[shard], shard, 0, 0);
                rooms[shard] += head_add_layer(&heads[shard], layer)->capacity;
            }
            size += head_size(&heads[shard]);
        }
        assert_in_range(size, 4 * count, 10 * count);
    }
    for (uint32_t shard = 0; shard < settings.shard_count; shard++) {
        head_free(&heads[shard]);
    }
}

TEST(a_sparse_view_holds_what_a_whole_one_does) {
    struct digest *digests = random_digests(4, 300);
    struct view whole = {.layer = {.block_count = 5000, .group_count = 2}};
    struct view sparse = whole;
    view_hold_all(&whole);
    for (size_t i = 0; i < 300; i++) {
        view_want(&sparse, layer_block_of(&sparse.layer, &digests[i]));
    }
    view_hold_wanted(&sparse);
    probe_insert(&whole, digests, 300);
    probe_insert(&sparse, digests, 300);

    size_t size = 0;
    for (struct stretch stretch = {0}; view_next_stretch(&sparse, sparse.dirty, &stretch);
         size += stretch.size) {
        assert_memory_equal(stretch.data, whole.data + stretch.offset, stretch.size);
    }
    assert_int_equal(size, view_dirty_count(&whole) * 2 * GROUP_SIZE);
    assert_true(sparse.size < whole.size / 4);
    view_release(&whole);
    view_release(&sparse);
    free(digests);
}

TEST(a_table_of_forgotten_urls_is_exact) {
    struct digest *digests = random_digests(5, 4000);
    digests[0].fingerprint = 0;
    digests[1].fingerprint = UINT64_MAX;
    struct view table = {.layer = sizing_next_table(&EMPTY_HEAD, 0, 3000)};
    view_hold_all(&table);
    for (size_t i = 0; i < 3000; i++) {
        assert_true(forgotten_add(&table, digests[i].fingerprint));
    }
    for (size_t i = 1000; i < 2000; i++) {
        assert_true(forgotten_remove(&table, digests[i].fingerprint));
        assert_false(forgotten_remove(&table, digests[i].fingerprint));
    }
    // Adding one again must not leave a second copy in a slot that has become free.
    for (size_t i = 2000; i < 2500; i++) {
        assert_true(forgotten_add(&table, digests[i].fingerprint));
        assert_true(forgotten_remove(&table, digests[i].fingerprint));
    }
    for (size_t i = 0; i < 4000; i++) {
        assert_int_equal(forgotten_has(&table, digests[i].fingerprint),
                         i < 1000 || (i >= 2500 && i < 3000));
    }
    view_release(&table);
    free(digests);
}

TEST(a_full_bucket_refuses_more_until_one_leaves) {
    struct view table = {.layer = sizing_next_table(&EMPTY_HEAD, 0, 1)};
    view_hold_all(&table);
    // Small fingerprints all fall into the first bucket.
    for (uint64_t fingerprint = 100; fingerprint < 100 + BUCKET_SLOTS; fingerprint++) {
        assert_true(forgotten_add(&table, fingerprint));
    }
    assert_false(forgotten_add(&table, 999));
    assert_false(forgotten_has(&table, 999));
    assert_true(forgotten_remove(&table, 100));
    assert_true(forgotten_add(&table, 999));
    assert_true(forgotten_has(&table, 999) && forgotten_has(&table, 101));
    view_release(&table);
}

static const struct settings sample_settings = {.id = 7,
                                                .format = FORMAT_VERSION,
                                                .shard_count = 64,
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

static bool decodes(struct layer layer, uint32_t shard) {
    struct head written = {.next_part = PART_FIRST_LAYER + 1, .layer_count = 1, .layers = &layer};
    struct head head = EMPTY_HEAD;
    struct buffer record = {0};
    head_encode(&written, &sample_settings, shard, &record);
    bool ok = head_decode(buffer_span(&record), &sample_settings, 3, &head, &(struct error){0});
    head_free(&head);
    buffer_free(&record);
    return ok;
}

TEST(a_head_with_a_good_checksum_is_still_not_trusted) {
    enum {
        PART = PART_FIRST_LAYER
    };
    static const struct layer good = {PART, LAYER_BLOOM, 0, 10, 2, .capacity = 5};
    static const struct layer bad[] = {
        {PART_BITMAP, LAYER_BLOOM, 0, 10, 2, .capacity = 5},
        {PART + 1, LAYER_BLOOM, 0, 10, 2, .capacity = 5},
        {PART, LAYER_FORGOTTEN, 0, 10, 2, .capacity = 5},
        {PART, LAYER_FORGOTTEN + 1, 0, 10, 8, .capacity = 5},
        {PART, LAYER_BLOOM, MAX_LAYERS, 10, 2, .capacity = 5},
        {PART, LAYER_BLOOM, 0, 0, 2, .capacity = 5},
        {PART, LAYER_BLOOM, 0, UINT32_MAX, 2, .capacity = 5},
        {PART, LAYER_BLOOM, 0, 10, 0, .capacity = 5},
        {PART, LAYER_BLOOM, 0, 10, 9, .capacity = 5},
        {PART, LAYER_BLOOM, 0, 10, 2, .capacity = 0},
        {PART, LAYER_BLOOM, 0, 10, 2, .capacity = 5, .item_count = 6},
        {PART, LAYER_BLOOM, 0, 10, 2, .capacity = 5, .epoch = -1},
    };
    assert_true(decodes(good, 3));
    assert_false(decodes(good, 4));
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(decodes(bad[i], 3));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplehash_gives_the_scripts_offsets),
        cmocka_unit_test(vector_and_portable_probes_agree),
        cmocka_unit_test(a_full_layer_errs_as_often_as_computed),
        cmocka_unit_test(all_layers_together_keep_the_rate_and_the_size_limit),
        cmocka_unit_test(a_filter_that_grows_stays_under_ten_bytes_a_url),
        cmocka_unit_test(a_sparse_view_holds_what_a_whole_one_does),
        cmocka_unit_test(a_table_of_forgotten_urls_is_exact),
        cmocka_unit_test(a_full_bucket_refuses_more_until_one_leaves),
        cmocka_unit_test(a_root_refuses_every_flipped_byte_and_a_newer_version),
        cmocka_unit_test(a_head_with_a_good_checksum_is_still_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
