// The code of a sorted run, against the plain list of its entries; and the policy for merging.
#include "base/memory.h"
#include "bloom/policy.h"
#include "bloom/sorted_run.h"
#include "tools/seeded.h"
#include "unit/testing.h"

#include <math.h>
#include <stdlib.h>

static uint64_t random_state;

enum spread {
    SPREAD_EVEN,
    SPREAD_CLUSTERED, // in one page, with many in a bucket
    SPREAD_AT_ENDS,   // from the range's first key up, and from its last down
    SPREAD_COUNT,
};

struct sample {
    struct part run;
    uint64_t *entries;
    char *bytes;
};

static int compare_entries(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static uint64_t key_step(const struct part *run) {
    return (uint64_t)1 << (64 - run->key_bits);
}

static uint64_t random_in_range(const struct part *run) {
    return run->first | seeded_next(&random_state) >> run->depth;
}

// Returns how many are distinct.
static size_t fill_keys(const struct part *run, enum spread spread, uint64_t *keys, size_t count) {
    uint64_t mask = last_key_of(0, run->depth);
    uint64_t centre = random_in_range(run);
    for (size_t i = 0; i < count; i++) {
        uint64_t offsets[] = {[SPREAD_EVEN] = random_in_range(run),
                              [SPREAD_CLUSTERED] =
                                  centre + seeded_below(&random_state, 3 * count) * key_step(run),
                              [SPREAD_AT_ENDS] = (i - count / 2) * key_step(run)};
        keys[i] = key_of(run->first | (offsets[spread] & mask), run->key_bits);
    }
    qsort(keys, count, sizeof *keys, compare_entries);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        keys[kept] = keys[i];
        kept += kept == 0 || keys[kept - 1] != keys[i];
    }
    return kept;
}

// It has fewer entries than `count` if its keys are too narrow for so many.
static struct sample sample_of(unsigned key_bits, unsigned depth, size_t count, enum spread spread,
                               bool has_removals) {
    struct sample sample = {{.key_bits = (uint8_t)key_bits,
                             .depth = (uint8_t)depth,
                             .first = key_of(seeded_next(&random_state), depth)},
                            allocate(count, sizeof(uint64_t))};
    count = fill_keys(&sample.run, spread, sample.entries, count);
    for (size_t i = 0; has_removals && i < count; i++) {
        sample.entries[i] |= seeded_next(&random_state) & REMOVAL;
    }
    sample.bytes = sorted_run_encode(&sample.run, sample.entries, count);
    return sample;
}

static void sample_free(struct sample *sample) {
    pages_free(sample->bytes, sample->run.size + PART_PADDING);
    free(sample->entries);
}

static void assert_decodes(const struct sample *sample) {
    size_t count = sample->run.count;
    uint64_t *room = allocate(count, sizeof *room);
    struct merged merged = {room + count, 0};
    assert_true(sorted_run_is_sound(&sample->run, sample->bytes));
    assert_true(merge_run(&merged, &sample->run, sample->bytes));
    assert_int_equal(merged.count, count);
    assert_true(memcmp(merged.entries, sample->entries, count * sizeof *room) == 0);
    free(room);
}

static enum presence presence_in_list(const struct sample *sample, uint64_t fingerprint) {
    uint64_t key = key_of(fingerprint, sample->run.key_bits);
    size_t index = entries_below(sample->entries, sample->run.count, key);
    uint64_t entry = index < sample->run.count ? sample->entries[index] : ~key;
    return entry == key ? URL_KNOWN : entry == (key | REMOVAL) ? URL_FORGOTTEN : URL_ABSENT;
}

// The page is alone in its memory, with ones after it.
static bool probe_page(const struct part *run, const char *directory, const char *bytes,
                       struct probe *probe) {
    struct page page;
    uint32_t number = sorted_run_page_of(run, probe->fingerprint);
    assert_in_range((number + 2) * DIRECTORY_ITEM_SIZE, 0, sorted_run_directory_size(run));
    if (!page_locate(run, number, directory + number * DIRECTORY_ITEM_SIZE, &page)) {
        return false;
    }
    assert_in_range(page.offset + page.size, 0, run->size);
    char *copy = memset(allocate(page.size + PART_PADDING, 1), 0xff, page.size + PART_PADDING);
    page.bytes = memcpy(copy, bytes + page.offset, page.size);
    bool is_intact = page_is_intact(run, &page);
    page_probe(run, &page, probe, URL_KNOWN);
    free(copy);
    return is_intact;
}

// Asks about keys that it has, those that differ from them in one bit, and any others.
static void assert_answers(const struct sample *sample, size_t count) {
    const struct part *run = &sample->run;
    struct probe *probes = allocate(3 * count, sizeof *probes);
    for (size_t i = 0; i < count; i++) {
        uint64_t key = sample->entries[i * run->count / count];
        uint64_t other_bit = key_step(run)
                             << seeded_below(&random_state, run->key_bits - run->depth);
        uint64_t fingerprints[] = {key, key ^ other_bit, random_in_range(run)};
        probes[i].fingerprint = fingerprints[seeded_below(&random_state, 3)] |
                                seeded_below(&random_state, key_step(run));
        probes[count + i] = probes[2 * count + i] = probes[i];
        assert_true(probe_page(run, sample->bytes, sample->bytes, &probes[2 * count + i]));
    }
    for (size_t is_extended = 0; is_extended <= 1; is_extended++) {
        sorted_run_use_extensions(is_extended);
        sorted_run_probe(run, sample->bytes, probes + is_extended * count, count, URL_KNOWN);
    }
    for (size_t i = 0; i < 3 * count; i++) {
        assert_int_equal((unsigned)probes[i].presence,
                         presence_in_list(sample, probes[i].fingerprint));
    }
    free(probes);
}

static void try_shape(unsigned key_bits, unsigned depth, size_t count, size_t probe_count) {
    uint64_t choice = seeded_next(&random_state);
    struct sample sample = sample_of(key_bits, depth, count, choice / 2 % SPREAD_COUNT, choice % 2);
    assert_decodes(&sample);
    assert_answers(&sample, probe_count);
    sample_free(&sample);
}

TEST(every_width_and_depth_gives_its_entries_back) {
    static const size_t counts[] = {1, 100, 300};
    for (unsigned key_bits = MIN_KEY_BITS; key_bits <= MAX_KEY_BITS; key_bits++) {
        for (unsigned depth = 0; depth <= key_bits - BUCKET_BITS; depth++) {
            for (size_t i = 0; i < COUNT_OF(counts); i++) {
                try_shape(key_bits, depth, counts[i], 30);
            }
        }
    }
}

TEST(every_count_gives_its_entries_back) {
    for (size_t count = 1; count <= 520; count++) {
        try_shape(MAX_KEY_BITS, 0, count, count);
        try_shape(10, 0, count, count);
    }
    for (size_t count = 1024; count <= 32768; count *= 2) {
        try_shape(50, 3, count, 300);
        try_shape(50, 3, count + 1, 300);
    }
}

TEST(a_run_takes_at_most_a_bit_and_a_half_a_key_more_than_any_code_could) {
    for (uint32_t count = 1000; count <= MAX_RUN_COUNT; count += count / 10) {
        double bits = 8.0 * sorted_run_size(&(struct part){.key_bits = 50, .count = count}) / count;
        assert_true(bits < 50 - log2(count) + M_LOG2E + 1.5);
    }
}

TEST(the_first_answer_stays) {
    struct sample sample = sample_of(50, 0, 1, SPREAD_EVEN, false);
    struct probe probes[] = {{sample.entries[0], 0, URL_FORGOTTEN}, {sample.entries[0], 1}};
    sorted_run_probe(&sample.run, sample.bytes, probes, 2, URL_KNOWN_EARLIER);
    assert_int_equal((unsigned)probes[0].presence, URL_FORGOTTEN);
    assert_int_equal((unsigned)probes[1].presence, URL_KNOWN_EARLIER);
    sample_free(&sample);
}

TEST(in_a_merge_the_newest_entry_of_a_key_stays) {
    enum {
        KEY_BITS = 9,
        RUN_COUNT = 4,
        MOST = 300
    };
    for (int round = 0; round < 200; round++) {
        uint64_t room[RUN_COUNT * MOST];
        struct merged merged = {room + COUNT_OF(room), 0};
        uint64_t newest[1 << KEY_BITS] = {0}; // each with a bit that marks it
        for (int age = 0; age < RUN_COUNT; age++) {
            size_t count = 1 + seeded_below(&random_state, MOST);
            struct sample sample = sample_of(KEY_BITS, 0, count, count % SPREAD_COUNT, true);
            for (size_t i = 0; i < sample.run.count; i++) {
                uint64_t *place = &newest[sample.entries[i] >> (64 - KEY_BITS)];
                *place = *place ? *place : sample.entries[i] | 2;
            }
            if (seeded_below(&random_state, 2)) {
                assert_true(merge_run(&merged, &sample.run, sample.bytes));
            } else {
                merge_entries(&merged, sample.entries, sample.run.count);
            }
            sample_free(&sample);
        }
        size_t count = 0;
        for (size_t key = 0; key < COUNT_OF(newest); key++) {
            assert_true(!newest[key] ||
                        (count < merged.count && (merged.entries[count++] | 2) == newest[key]));
        }
        assert_int_equal(merged.count, count);
    }
}

// Two folders can give one number to different parts, or to the same bytes with another salt.
TEST(a_page_of_another_part_fails_its_check) {
    struct sample sample = sample_of(50, 0, 5000, SPREAD_EVEN, false);
    struct part twin = sample.run;
    char *twin_bytes = sorted_run_encode(&twin, sample.entries, sample.run.count);
    struct sample other = sample_of(50, 0, 5000, SPREAD_EVEN, false);
    const char *mixes[][2] = {{sample.bytes, twin_bytes},
                              {sample.bytes, other.bytes},
                              {other.bytes, sample.bytes},
                              {other.bytes, other.bytes}};
    for (size_t mix = 0; mix < COUNT_OF(mixes); mix++) {
        int believed_count = 0;
        for (uint64_t page = 0; page < 64; page++) {
            believed_count +=
                probe_page(&sample.run, mixes[mix][0], mixes[mix][1], &(struct probe){page << 58});
        }
        assert_in_range(believed_count, 0,
                        2); // the check has 16 bits, and two pages can share a place
    }
    pages_free(twin_bytes, twin.size + PART_PADDING);
    sample_free(&sample);
    sample_free(&other);
}

// Or else it is refused: a key that is wrong may pass, but no list that a merge could not use.
TEST(a_run_with_a_flipped_bit_decodes_in_order_and_in_full) {
    struct sample sample = sample_of(20, 2, 300, SPREAD_EVEN, true);
    uint64_t room[300];
    size_t refused_count = 0;
    for (size_t bit = 0; bit < 8 * (size_t)sample.run.size; bit++) {
        sample.bytes[bit / 8] ^= (char)(1 << bit % 8);
        assert_int_not_equal(part_checksum(&sample.run, sample.bytes), sample.run.checksum);
        struct merged merged = {room + COUNT_OF(room), 0};
        bool ok = sorted_run_is_sound(&sample.run, sample.bytes) &&
                  merge_run(&merged, &sample.run, sample.bytes);
        assert_true(!ok || merged.count == sample.run.count);
        for (size_t i = 0; ok && i < merged.count; i++) {
            assert_true(key_of(merged.entries[i], 2) == sample.run.first &&
                        (i == 0 || (merged.entries[i - 1] | REMOVAL) < merged.entries[i]));
        }
        refused_count += !ok;
        sample.bytes[bit / 8] ^= (char)(1 << bit % 8);
    }
    assert_true(refused_count > 8 * sorted_run_directory_size(&sample.run));
    sample_free(&sample);
}

TEST(the_policy_does_as_its_examples_say) {
    const struct part runs[] = {{.count = 64}, {.count = 16}, {.count = 4}};
    assert_int_equal(policy_kept_count(2, runs, 3, 2), 3);
    assert_int_equal(policy_kept_count(2, runs, 3, 3), 2);
    assert_int_equal(policy_kept_count(2, runs, 3, 5), 1);
    assert_int_equal(policy_kept_count(2, runs, 3, 13), 0);
    assert_int_equal(policy_kept_count(2, runs, 3, 0), 3);
}

// Folds of one size, of any sizes, and of sizes that fall. A run is rewritten up to `ratio` times
// on each of the log N levels.
TEST(a_range_has_log_n_runs_and_writes_n_log_n_entries) {
    for (uint32_t trial = 0; trial < 30; trial++) {
        double ratio = policy_of(trial, &(struct range){0}, RANGE_ENTRIES).ratio;
        struct part runs[32] = {0};
        size_t run_count = 0;
        double total = 0;
        double written = 0;
        for (uint32_t fold = 0; fold < 5000; fold++) {
            const uint64_t sizes[] = {1, 1 + seeded_below(&random_state, 1U << fold % 12),
                                      5000 - fold};
            uint32_t count = (uint32_t)sizes[trial % COUNT_OF(sizes)];
            total += count;
            for (size_t kept = policy_kept_count(ratio, runs, run_count, count);
                 run_count > kept;) {
                count += runs[--run_count].count;
            }
            runs[run_count++].count = count;
            written += count;
            double levels = 1 + log(total) / log(ratio);
            assert_true((double)run_count <= levels + 1e-9);
            assert_true(written <= total * levels * ratio);
        }
    }
}

TEST(ranges_merge_and_split_at_different_times) {
    int counts[2][4] = {0}; // in each quarter
    for (uint32_t i = 0; i < 1000; i++) {
        struct range range = {(uint64_t)(i / 64) << 60, .depth = 4};
        struct policy policy = policy_of(i % 64, &range, 1000);
        assert_in_range(policy.most_entries, 1000, 1999);
        assert_true(policy.ratio >= 2 && policy.ratio < 4);
        counts[0][(int)(4 * log2((double)policy.most_entries / 1000))]++;
        counts[1][(int)(2 * policy.ratio) - 4]++;
    }
    for (size_t i = 0; i < 8; i++) {
        assert_in_range(counts[i / 4][i % 4], 200, 300);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_width_and_depth_gives_its_entries_back),
        cmocka_unit_test(every_count_gives_its_entries_back),
        cmocka_unit_test(a_run_takes_at_most_a_bit_and_a_half_a_key_more_than_any_code_could),
        cmocka_unit_test(the_first_answer_stays),
        cmocka_unit_test(in_a_merge_the_newest_entry_of_a_key_stays),
        cmocka_unit_test(a_page_of_another_part_fails_its_check),
        cmocka_unit_test(a_run_with_a_flipped_bit_decodes_in_order_and_in_full),
        cmocka_unit_test(the_policy_does_as_its_examples_say),
        cmocka_unit_test(a_range_has_log_n_runs_and_writes_n_log_n_entries),
        cmocka_unit_test(ranges_merge_and_split_at_different_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
