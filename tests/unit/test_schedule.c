// The schedule on a fake clock, beside a model that looks at every line; and the backlog over it.
#include "run/backlog.h"
#include "tools/seeded.h"
#include "unit/testing.h"

#include <stdio.h>

#define LINE_COUNT 400
#define MOST_SITES 40
#define MOST_PLACES 8

struct site_model {
    uint32_t job_count;
    int64_t earliest_start;
};

struct place {
    int64_t end; // 0 if it is free
    uint32_t site;
    uint32_t site_number;
};

struct world {
    uint64_t random;
    struct schedule schedule;
    int64_t now;
    uint32_t site_count;
    struct site_model sites[MOST_SITES];
    uint32_t place_count;
    struct place places[MOST_PLACES];
    uint32_t line_sites[LINE_COUNT];
    bool is_waiting[LINE_COUNT];
    uint32_t added_count;
    uint32_t ended_count;
};

static uint32_t below(struct world *world, uint32_t bound) {
    return (uint32_t)seeded_below(&world->random, bound);
}

static bool is_ready(const struct world *world, uint32_t line, int64_t time) {
    const struct site_model *site = &world->sites[world->line_sites[line]];
    return world->is_waiting[line] && site->job_count < world->schedule.most_jobs &&
           time >= site->earliest_start;
}

static bool is_any_ready(const struct world *world, int64_t time) {
    bool is_any = false;
    for (uint32_t line = 0; line < world->added_count; line++) {
        is_any |= is_ready(world, line, time);
    }
    return is_any;
}

// Low sites get most lines, and many sites share a bucket.
static void add_lines(struct world *world) {
    for (uint32_t count = below(world, 8); count > 0 && world->added_count < LINE_COUNT; count--) {
        uint32_t line = world->added_count++;
        uint32_t site = world->line_sites[line] = below(world, 1 + below(world, world->site_count));
        world->is_waiting[line] = true;
        schedule_add(&world->schedule, (uint64_t)(site / 2) << 40 | site % 2, line);
    }
}

static void check_turn(const struct world *world, uint32_t line) {
    assert_true(is_ready(world, line, world->now));
    for (uint32_t earlier = 0; earlier < line; earlier++) {
        assert_false(world->is_waiting[earlier] &&
                     world->line_sites[earlier] == world->line_sites[line]);
    }
}

// Some lines turn out to be seen, and start nothing.
static void fill_place(struct world *world, struct place *place) {
    while (!place->end) {
        bool is_any = is_any_ready(world, world->now);
        assert_int_equal(schedule_is_ready(&world->schedule, world->now), is_any);
        if (!is_any) {
            // It must not sleep past the time when a line is ready.
            int64_t change = schedule_next_change(&world->schedule);
            assert_true(change > world->now);
            assert_false(is_any_ready(world, change - 1));
            return;
        }
        uint32_t line = schedule_begin_turn(&world->schedule);
        check_turn(world, line);
        world->is_waiting[line] = false;
        if (below(world, 4) == 0) {
            world->ended_count++;
        } else {
            uint32_t site = world->line_sites[line];
            *place = (struct place){world->now + 1 + below(world, 20), site,
                                    schedule_note_start(&world->schedule, world->now)};
            world->sites[site].job_count++;
            world->sites[site].earliest_start = world->now + world->schedule.delay;
        }
        schedule_end_turn(&world->schedule);
    }
}

static void end_jobs(struct world *world) {
    for (struct place *place = world->places; place < world->places + world->place_count; place++) {
        if (place->end && place->end <= world->now) {
            schedule_note_end(&world->schedule, place->site_number);
            world->sites[place->site].job_count--;
            world->ended_count++;
            place->end = 0;
        }
    }
}

TEST(no_site_is_early_or_over_its_limit_and_no_place_idles) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct world world = {.random = seed};
        world.schedule.most_jobs = 1 + below(&world, 4);
        world.schedule.delay = 7 * (int64_t)below(&world, 4);
        world.site_count = 1 + below(&world, MOST_SITES);
        world.place_count = 1 + below(&world, MOST_PLACES);
        for (; world.ended_count < LINE_COUNT; world.now += below(&world, 6)) {
            end_jobs(&world);
            add_lines(&world);
            for (uint32_t i = 0; i < world.place_count; i++) {
                fill_place(&world, &world.places[i]);
            }
        }
        assert_false(schedule_is_ready(&world.schedule, world.now + world.schedule.delay));
        assert_int_equal(world.schedule.sites.used_count, 0);
        schedule_free(&world.schedule);
    }
}

static uint32_t run_next_line(struct schedule *schedule, int64_t now) {
    uint32_t name = schedule_begin_turn(schedule);
    uint32_t site = schedule_note_start(schedule, now);
    schedule_end_turn(schedule);
    schedule_note_end(schedule, site);
    return name;
}

// Behind each line that starts comes another, of a large site or of one never seen before.
TEST(no_line_starves_in_an_endless_input) {
    enum {
        VIEW = 1000,
        TURN_COUNT = 30000
    };
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct schedule schedule = {.most_jobs = 1};
        uint64_t random = seed;
        bool *has_run = allocate(VIEW + TURN_COUNT, sizeof *has_run);
        for (uint32_t line = 0; line < VIEW + TURN_COUNT; line++) {
            bool is_large = seeded_below(&random, 10) < 3 * seed;
            schedule_add(&schedule, is_large ? seeded_below(&random, 3) : 3 + line, line);
            if (line >= VIEW) {
                assert_true(schedule_is_ready(&schedule, 0));
                has_run[run_next_line(&schedule, 0)] = true;
            }
            assert_true(line < 3 * VIEW || has_run[line - 3 * VIEW]);
        }
        free(has_run);
        schedule_free(&schedule);
    }
}

// One start at most in each unit of time. The large sites come last, or first.
TEST(a_sorted_list_takes_little_longer_than_its_starts_or_its_delays_demand) {
    static const struct {
        uint32_t large_count, large_size, single_count, delay;
    } cases[] = {{100, 20, 0, 95}, {10, 1000, 0, 8}, {1, 1000, 9000, 10}, {20, 200, 4000, 40}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        uint32_t size = cases[i / 2].large_size;
        uint32_t large_lines = cases[i / 2].large_count * size;
        uint32_t total = large_lines + cases[i / 2].single_count;
        struct schedule schedule = {.most_jobs = 1, .delay = cases[i / 2].delay};
        for (uint32_t line = 0; line < total; line++) {
            uint32_t position = i % 2 ? line : total - 1 - line;
            schedule_add(&schedule, position < large_lines ? position / size : position, line);
        }
        int64_t now = 0;
        for (; schedule.lines.used_count > 0; now++) {
            if (schedule_is_ready(&schedule, now)) {
                run_next_line(&schedule, now);
            }
        }
        assert_in_range(now, total, MAX(total, size * cases[i / 2].delay) * 11 / 10);
        schedule_free(&schedule);
    }
}

TEST(sites_that_only_wait_out_their_delay_take_room_until_it_is_over) {
    struct schedule schedule = {.most_jobs = 1, .delay = 10};
    uint32_t count = 0;
    for (; schedule_has_room(&schedule); count++) {
        schedule_add(&schedule, count, 0);
        assert_true(schedule_is_ready(&schedule, 0));
        run_next_line(&schedule, 0);
    }
    assert_int_equal(count, MOST_WAITING_LINES);
    assert_int_equal(schedule_next_change(&schedule), 10);
    assert_false(schedule_is_ready(&schedule, 10));
    assert_true(schedule_has_room(&schedule));
    schedule_free(&schedule);
}

#define LONGEST_TEXT (2 * MIB)

// A third of the lines are their URLs, and a few are too long for the backlog.
static struct span write_line(uint32_t number, char *text, struct span *url) {
    size_t size =
        (size_t)sprintf(text, "http://%u.test/%u", (unsigned)(scramble(number) % 5), number);
    size_t padding = number % 3 == 0 ? 0 : number % 5000 == 1 ? LONGEST_TEXT - size : number % 700;
    memset(text + size, 'a' + (int)(number % 26), padding);
    *url = (struct span){text, size};
    return (struct span){text, size + padding};
}

// With a delay, so that lines overtake each other.
static void check_next_turn(struct backlog *backlog, int64_t *now, char *text) {
    while (!schedule_is_ready(&backlog->schedule, *now)) {
        *now = schedule_next_change(&backlog->schedule);
    }
    struct turn turn;
    backlog_begin_turn(backlog, &turn);
    struct span url;
    assert_true(
        span_equal(batch_line(&turn.batch, 0), write_line((uint32_t)turn.origin.line, text, &url)));
    assert_true(span_equal(turn.origin.url, url));
    assert_int_equal(turn.batch.work.digests->fingerprint, scramble(turn.origin.line));
    schedule_note_start(&backlog->schedule, *now);
    backlog_end_turn(backlog);
}

TEST(a_backlog_keeps_each_line_whole_within_its_memory) {
    struct backlog backlog = {.schedule = {UINT32_MAX, 1}, .memory_limit = 3 * MIB};
    char *text = allocate(2, LONGEST_TEXT);
    int64_t now = 0;
    uint32_t turn_count = 0;
    for (uint32_t number = 0; number < 20000; number++) {
        struct origin origin = {.line = number};
        struct span line = write_line(number, text, &origin.url);
        struct digest digest = {.fingerprint = scramble(number)};
        struct batch batch = {.work = {.digests = &digest, .count = 1},
                              .text = text,
                              .ends = (uint32_t[]){0, (uint32_t)line.size},
                              .origins = &origin};
        assert_true(backlog_expect(&backlog, &digest));
        assert_false(backlog_expect(&backlog, &digest));
        for (; !backlog_make_room(&backlog, line.size); turn_count++) {
            check_next_turn(&backlog, &now, text + LONGEST_TEXT);
        }
        backlog_add(&backlog, &batch, 0);
        assert_in_range(backlog_memory_with(&backlog, &batch), 0, backlog.memory_limit + 64 * KIB);
        for (; !backlog_make_room(&backlog, 0); turn_count++) {
            check_next_turn(&backlog, &now, text + LONGEST_TEXT);
        }
    }
    assert_in_range(backlog.schedule.lines.used_count, 1000, 10000);
    for (; !backlog_is_empty(&backlog); turn_count++) {
        check_next_turn(&backlog, &now, text + LONGEST_TEXT);
    }
    assert_int_equal(turn_count, 20000);
    assert_true(backlog_expect(&backlog, &(struct digest){.fingerprint = scramble(19999)}));
    backlog_free(&backlog);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_site_is_early_or_over_its_limit_and_no_place_idles),
        cmocka_unit_test(no_line_starves_in_an_endless_input),
        cmocka_unit_test(a_sorted_list_takes_little_longer_than_its_starts_or_its_delays_demand),
        cmocka_unit_test(sites_that_only_wait_out_their_delay_take_room_until_it_is_over),
        cmocka_unit_test(a_backlog_keeps_each_line_whole_within_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
