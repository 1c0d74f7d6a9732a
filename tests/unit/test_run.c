#include "engine/engine.h"
#include "run/batch.h"
#include "run/budget.h"
#include "unit/testing.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filter_that_fits_is_held_and_a_larger_one_gets_large_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
