#include "engine/engine.h"
#include "run/batch.h"
#include "run/budget.h"
#include "tools/seeded.h"
#include "unit/testing.h"

#define PROGRAM_MEMORY (16 * MIB) // its libraries and stacks, at the least

static const struct settings settings = {0};

static struct budget plan(size_t memory_mib, size_t filter_mib, size_t other_mib, bool is_pipe) {
    struct demands demands = {other_mib * MIB, batch_text_size(BATCH_WITH_TEXT),
                              .can_spool = !is_pipe, .most_lines = UINT32_MAX,
                              .holds_claims = is_pipe};
    struct engine_demands engines = {1, filter_mib * MIB, WORKING_SIZE};
    return budget_plan(memory_mib * MIB, &settings, &demands, &engines);
}

TEST(a_filter_that_fits_is_held_and_a_larger_one_gets_large_batches) {
    struct budget small = plan(256, 100, 0, false);
    assert_true(small.reads_ahead && small.copy_size >= 100 * MIB);
    assert_int_equal(small.line_limit, BEST_BATCH_LINES);
    assert_int_equal(small.better_memory, 0);

    struct budget large = plan(256, 700, 0, false);
    assert_true(large.spools && large.line_limit > 2000000);
    assert_true(plan(large.better_memory / MIB, 700, 0, false).copy_size >= 700 * MIB);
    assert_int_equal(plan(256, 5, 4, true).claim_limit, MOST_HELD_CLAIMS);
}

// The most that the run takes if every part goes as far as the budget lets it.
static size_t sum_of(const struct budget *budget, const struct demands *demands,
                     const struct engine_demands *engines) {
    size_t text_size = budget->spools ? batch_text_size(BATCH_WITHOUT_TEXT) : demands->text_size;
    size_t lines = MIN(budget->line_limit, demands->most_lines);
    size_t batch = lines * (work_line_size(&settings) + text_size) +
                   (budget->spools ? 2 * SPOOL_PIECE_SIZE : 0);
    size_t own_count = MAX(budget->claim_limit, engines->own_claim_count);
    size_t claim_count =
        MIN(engines->claim_count - engines->own_claim_count + own_count, MAX_OPEN_CLAIMS);
    size_t entry_limit = fold_limit_beside(budget->segment_entries, claim_count);
    size_t journals = fold_peak_memory(MAX(entry_limit, engines->segment_entries), claim_count) +
                      (engines->count - 1) * fold_peak_memory(budget->segment_entries, 0);
    return PROGRAM_MEMORY + demands->other_memory + journals + own_count * MEMORY_PER_CLAIM +
           MAX(batch, demands->held_memory) + (budget->reads_ahead ? batch : 0) +
           lines * CLASSIFIER_MEMORY_PER_LINE + UPDATE_MEMORY + engines->cache_memory +
           budget->copy_size;
}

static uint64_t random_state;

// Often 0, and as often small as large.
static size_t up_to(size_t most) {
    uint64_t shift = seeded_below(&random_state, 10);
    return shift < 8 ? seeded_below(&random_state, (most >> shift) + 1) : 0;
}

TEST(the_shares_add_up_or_the_run_is_told_a_size_that_will_do) {
    unsigned refused_count = 0;
    for (int round = 0; round < 50000; round++) {
        size_t memory = 256 * MIB + up_to(4096 * MIB);
        struct demands demands = {
            up_to(300 * MIB),  batch_text_size((enum batch_content)(round % 3)),
            up_to(1000) % 2,   up_to(100) ? UINT32_MAX : (uint32_t)up_to(8000000),
            up_to(memory / 2), up_to(1000) % 2};
        struct engine_demands engines = {
            1 + (round % 7 == 0),        up_to(5000 * MIB),      WORKING_SIZE + up_to(40 * MIB),
            up_to(MOST_SEGMENT_ENTRIES), up_to(MAX_OPEN_CLAIMS), .is_shared = round % 2};
        engines.own_claim_count = up_to(MIN(engines.claim_count, MOST_HELD_CLAIMS));
        struct budget budget = budget_plan(memory, &settings, &demands, &engines);
        if (budget.needed_memory) {
            refused_count++;
            assert_true(budget.needed_memory > memory);
            memory = budget.needed_memory;
            budget = budget_plan(memory, &settings, &demands, &engines);
            assert_int_equal(budget.needed_memory, 0);
        }
        assert_in_range(sum_of(&budget, &demands, &engines), 0, memory);
        assert_true(budget.line_limit >= 1000 && budget.claim_limit >= 1000);
    }
    assert_in_range(refused_count, 100, 10000);
}

TEST(the_least_memory_has_room_for_all_the_claims_that_others_can_hold) {
    struct demands demands = {.text_size = batch_text_size(BATCH_WITH_ORIGINS),
                              .most_lines = UINT32_MAX};
    struct engine_demands engines = {
        1, 5000 * MIB, WORKING_SIZE, MOST_SEGMENT_ENTRIES, MAX_OPEN_CLAIMS, .is_shared = true};
    assert_int_equal(budget_plan(256 * MIB, &settings, &demands, &engines).needed_memory, 0);
}

TEST(the_least_memory_has_room_for_a_full_coprocess_whatever_the_others_do) {
    struct demands demands = {.other_memory = entries_memory_for(MOST_HELD_CLAIMS) + MIB,
                              .holds_claims = true};
    for (size_t count = MOST_HELD_CLAIMS; count <= MAX_OPEN_CLAIMS; count += 1000) {
        size_t longest = fold_limit_beside(MOST_SEGMENT_ENTRIES, count) + MAX_REQUEST_COUNT;
        struct engine_demands engines = {1,     5000 * MIB,       WORKING_SIZE,     longest,
                                         count, MOST_HELD_CLAIMS, .is_shared = true};
        assert_int_equal(budget_plan(256 * MIB, &settings, &demands, &engines).needed_memory, 0);
    }
}

TEST(a_run_is_not_refused_for_the_claims_that_its_own_budget_allowed) {
    for (size_t input_mib = 0; input_mib <= 170; input_mib++) {
        struct budget budget = plan(256, 5, input_mib, true);
        size_t count = budget.claim_limit;
        size_t longest =
            fold_limit_beside(budget.segment_entries, count) + MIN(count, BEST_BATCH_LINES);
        struct demands demands = {input_mib * MIB, .holds_claims = true};
        struct engine_demands engines = {1, 5 * MIB, WORKING_SIZE, longest, count, count};
        assert_int_equal(budget_plan(256 * MIB, &settings, &demands, &engines).needed_memory, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filter_that_fits_is_held_and_a_larger_one_gets_large_batches),
        cmocka_unit_test(the_shares_add_up_or_the_run_is_told_a_size_that_will_do),
        cmocka_unit_test(the_least_memory_has_room_for_all_the_claims_that_others_can_hold),
        cmocka_unit_test(the_least_memory_has_room_for_a_full_coprocess_whatever_the_others_do),
        cmocka_unit_test(a_run_is_not_refused_for_the_claims_that_its_own_budget_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
