#include "run/budget.h"
#include "run/digest_set.h"
#include "run/reader_thread.h"
#include "tools/seeded.h"
#include "unit/testing.h"

// The fingerprints share their low bits, so that they queue up, also round the table's end.
TEST(a_digest_set_agrees_with_an_array) {
    struct digest_set set = {0};
    bool is_in[500] = {0};
    size_t count = 0;
    uint64_t random = 1;
    for (int step = 0; step < 20000; step++) {
        uint64_t index = seeded_below(&random, COUNT_OF(is_in));
        struct digest digest = {.fingerprint = (index << 32) - index % 7};
        assert_int_equal(digest_set_has(&set, digest), is_in[index]);
        count -= is_in[index];
        if (seeded_below(&random, 2)) {
            digest_set_add(&set, digest);
            is_in[index] = true;
        } else {
            assert_int_equal(digest_set_remove(&set, digest), is_in[index]);
            is_in[index] = false;
        }
        count += is_in[index];
        assert_int_equal(set.count, count);
    }
    digest_set_free(&set);
}

TEST(the_budget_keeps_a_filter_whole_for_as_long_as_it_can) {
    static const struct {
        size_t engine_mib, other_mib;
        uint32_t fewest_lines, most_lines;
        bool is_whole;
    } cases[] = {
        {5, 0, 131072, 131072, true},     {230, 0, 32768, 131071, true},
        {240, 0, 400000, 400000, false},  {100000, 0, 400000, 400000, false},
        {230, 130, 32768, 399999, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct demands demands = {.engine_memory = cases[i].engine_mib * MIB,
                                  .other_memory = cases[i].other_mib * MIB};
        struct budget budget = budget_plan(&(struct settings){0}, &demands);
        assert_in_range(budget.line_limit, cases[i].fewest_lines, cases[i].most_lines);
        assert_int_equal(budget.engine_limit >= demands.engine_memory, cases[i].is_whole);
        size_t batches = FEEDER_BATCH_COUNT * BATCH_MEMORY_PER_LINE * budget.line_limit;
        assert_in_range(budget.engine_limit + demands.other_memory + batches, 0, 246 * MIB);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_digest_set_agrees_with_an_array),
        cmocka_unit_test(the_budget_keeps_a_filter_whole_for_as_long_as_it_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
