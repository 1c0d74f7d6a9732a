#include "engine/engine.h"
#include "run/batch.h"
#include "run/budget.h"
#include "unit/testing.h"

static struct budget plan(size_t memory_mib, size_t engine_mib, size_t input_mib, bool is_pipe) {
    struct demands demands = {TASK_CLAIM, engine_mib * MIB, input_mib * MIB,
                              batch_text_size(BATCH_WITH_TEXT), .holds_claims = is_pipe};
    return budget_plan(memory_mib * MIB, &(struct settings){0}, &demands);
}

TEST(the_budget_keeps_a_filter_whole_for_as_long_as_it_can) {
    static const struct {
        size_t memory_mib, engine_mib, input_mib;
        uint32_t fewest_lines, most_lines;
        size_t better_mib;
    } cases[] = {
        {256, 5, 0, 131072, 131072, 0},      {256, 231, 0, 32768, 131071, 0},
        {256, 240, 0, 700000, 1000000, 512}, {256, 1100, 0, 700000, 1000000, 2048},
        {256, 230, 130, 32768, 399999, 512}, {2048, 1100, 130, 131072, 131072, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct budget budget =
            plan(cases[i].memory_mib, cases[i].engine_mib, cases[i].input_mib, false);
        assert_in_range(budget.line_limit, cases[i].fewest_lines, cases[i].most_lines);
        assert_int_equal(budget.better_memory, cases[i].better_mib * MIB);
        assert_int_equal(budget.engine_limit >= cases[i].engine_mib * MIB, !cases[i].better_mib);
    }
}

TEST(the_shares_add_up_and_leave_room_for_the_longest_journal) {
    for (size_t engine_mib = 1; engine_mib < 5000; engine_mib += engine_mib / 8 + 1) {
        for (size_t input_mib = 0; input_mib <= 140; input_mib += 10) {
            struct budget budget = plan(256, engine_mib, input_mib, engine_mib % 2);
            size_t line_size =
                work_line_size(&(struct settings){0}) + batch_text_size(BATCH_WITH_TEXT);
            size_t batches = (1 + budget.reads_ahead) * line_size * budget.line_limit;
            size_t claims = (MEMORY_PER_CLAIM + MEMORY_PER_CARRIED_CLAIM) *
                            (engine_mib % 2 ? budget.claim_limit : budget.line_limit);
            assert_in_range(budget.engine_limit + input_mib * MIB + batches, 0, 244 * MIB);
            assert_in_range(engine_most_journal_memory(budget.engine_limit) + claims, 0,
                            budget.engine_limit);
        }
    }
    assert_int_equal(plan(256, 5, 4, true).claim_limit, MOST_HELD_CLAIMS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_budget_keeps_a_filter_whole_for_as_long_as_it_can),
        cmocka_unit_test(the_shares_add_up_and_leave_room_for_the_longest_journal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
