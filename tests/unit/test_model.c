// Several workers share a filter through random interleavings and faults. An exact model says how
// often each URL may be printed, and which must be.
#include "tools/seeded.h"
#include "unit/memory_store.h"
#include "unit/testing.h"

#define URL_COUNT 3000
#define WORKER_COUNT 4
#define LONGEST_BATCH 300
#define ACTIONS_PER_SEED 400
#define SEED_COUNT 40

enum fault {
    FAULT_CUTS = 1,
    FAULT_KILLS = 2,
    FAULT_STALLS = 4,
    FAULT_FORGETTING = 8,
    FAULT_ROLLBACKS = 16,
};

struct actor {
    struct worker worker;
    bool is_acting;
    uint32_t urls[LONGEST_BATCH];
    uint32_t count;
    uint32_t printed;
    bool is_unsettled[URL_COUNT];
};

static struct model {
    uint64_t seed;
    uint64_t random;
    unsigned faults;
    struct memory_store *memory;
    struct memory_store *snapshot;
    struct actor actors[WORKER_COUNT];
    int depth;
    int allowance[URL_COUNT]; // prints
    bool is_owed[URL_COUNT];
    bool was_printed[URL_COUNT];
} model;

static uint32_t below(uint32_t bound) {
    return (uint32_t)seeded_below(&model.random, bound);
}

static void expect(bool condition, const char *problem, uint32_t url) {
    if (!condition) {
        fail_msg("seed %lu: %s (URL %u)", (unsigned long)model.seed, problem, url);
    }
}

static void expect_success(struct actor *actor, bool ok) {
    expect(ok, actor->worker.error.message, 0);
    memset(actor->is_unsettled, 0, sizeof actor->is_unsettled);
}

static void start(struct actor *actor) {
    static const size_t limits[] = {0, 8 * KIB, 32 * MIB};
    *actor = (struct actor){0};
    worker_start(&actor->worker, model.memory);
    engine_set_memory(actor->worker.engine, limits[below(3)], limits[below(3)]);
}

static void judge_urls(struct actor *actor, enum task task) {
    actor->printed = actor->count;
    expect_success(actor, worker_judge(&actor->worker, task, actor->urls, actor->count));
}

static void pick_urls(struct actor *actor) {
    actor->count = 1 + below(below(2) ? 4 : LONGEST_BATCH);
    uint32_t first = below(URL_COUNT);
    for (uint32_t i = 0; i < actor->count; i++) {
        actor->urls[i] = (first + below(3 * actor->count)) % URL_COUNT;
    }
}

static void release(struct actor *actor) {
    expect_success(actor, engine_release(actor->worker.engine, &actor->worker.error));
    actor->count = actor->printed = 0;
}

static void renew(struct actor *actor) {
    struct worker *worker = &actor->worker;
    if (actor->printed < actor->count) {
        expect_success(actor, engine_renew(worker->engine, &worker->batch.work, &worker->error));
    }
}

static void print(struct actor *actor, uint32_t end) {
    while (actor->printed < end && engine_is_renewal_due(actor->worker.engine)) {
        renew(actor);
    }
    for (; actor->printed < end; actor->printed++) {
        uint32_t url = actor->urls[actor->printed];
        if (worker_finds_new(&actor->worker, actor->printed)) {
            expect(model.allowance[url]-- > 0, "printed again", url);
            actor->is_unsettled[url] = model.was_printed[url] = true;
            model.is_owed[url] = false;
        }
    }
    engine_mark_printed(actor->worker.engine, actor->printed);
}

static void claim(struct actor *actor) {
    judge_urls(actor, TASK_CLAIM);
    actor->printed = 0;
}

static void look(struct actor *actor) {
    release(actor);
    pick_urls(actor);
    bool must_be_seen[LONGEST_BATCH] = {0};
    for (uint32_t i = 0; i < actor->count; i++) {
        must_be_seen[i] = model.allowance[actor->urls[i]] == 0 && model.faults <= FAULT_CUTS;
        for (size_t other = 0; other < WORKER_COUNT; other++) {
            must_be_seen[i] &= !model.actors[other].is_unsettled[actor->urls[i]];
        }
    }
    judge_urls(actor, TASK_LOOK);
    for (uint32_t i = 0; i < actor->count; i++) {
        uint32_t url = actor->urls[i];
        bool is_seen = !worker_finds_new(&actor->worker, i);
        expect(!is_seen || model.was_printed[url], "remembered, but never printed", url);
        expect(is_seen || !must_be_seen[i], "settled, but unknown", url);
    }
    actor->count = actor->printed = 0;
}

static void allow_repeats(const struct actor *actor) {
    for (size_t url = 0; url < URL_COUNT; url++) {
        model.allowance[url] += actor->is_unsettled[url];
    }
}

static void stall(void) {
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        allow_repeats(&model.actors[i]);
    }
    model.memory->now += 11 * SECOND;
}

static bool is_in_flight(uint32_t url) {
    bool is_found = false;
    for (const struct actor *actor = model.actors; actor < model.actors + WORKER_COUNT; actor++) {
        is_found |= actor->is_unsettled[url];
        for (uint32_t i = 0; i < actor->count; i++) {
            is_found |= actor->urls[i] == url;
        }
    }
    return is_found;
}

// Nobody acts in between, so that the model knows the order of things.
static void forget(struct actor *actor) {
    release(actor);
    uint32_t count = 0;
    for (uint32_t url = below(URL_COUNT); url < URL_COUNT && count < 50; url++) {
        if (model.was_printed[url] && !is_in_flight(url)) {
            actor->urls[count++] = url;
            model.allowance[url] += !model.is_owed[url];
            model.is_owed[url] = true;
        }
    }
    actor->count = count;
    model.depth++;
    judge_urls(actor, TASK_FORGET);
    model.depth--;
    actor->count = actor->printed = 0;
}

// Going back in time may repeat anything and undo a forgetting, but must lose nothing.
static void roll_back(void) {
    if (below(2)) {
        memory_store_assign(model.snapshot, model.memory);
        return;
    }
    memory_store_assign(model.memory, model.snapshot);
    for (size_t url = 0; url < URL_COUNT; url++) {
        model.allowance[url] = ACTIONS_PER_SEED * WORKER_COUNT;
        model.is_owed[url] = !model.was_printed[url];
    }
}

static void cause_fault(struct actor *actor, unsigned fault) {
    if (fault == FAULT_KILLS) {
        allow_repeats(actor);
        worker_kill(&actor->worker);
        start(actor);
    } else if (fault == FAULT_STALLS) {
        stall();
    } else if (fault == FAULT_FORGETTING) {
        forget(actor);
    } else if (fault == FAULT_ROLLBACKS) {
        roll_back();
    }
}

static void act(void) {
    struct actor *actor = &model.actors[below(WORKER_COUNT)];
    if (actor->is_acting) {
        return;
    }
    actor->is_acting = true;
    uint32_t choice = below(20);
    if (choice < 6) {
        pick_urls(actor);
        claim(actor);
    } else if (choice < 12 && actor->count > 0) {
        print(actor, below(2) ? actor->count : below(actor->count));
    } else if (choice == 12) {
        renew(actor);
    } else if (choice == 13) {
        release(actor);
    } else if (choice == 14) {
        release(actor);
        expect_success(actor, engine_tidy(actor->worker.engine, &actor->worker.error));
    } else if (choice == 15) {
        look(actor);
    } else if (choice > 15) {
        cause_fault(actor, model.faults & 2U << below(4));
    }
    actor->is_acting = false;
}

// Others act in the middle of a worker's reads and commits.
static bool interrupt(struct memory_store *memory) {
    (void)memory;
    if (model.depth == 0 && below(12) == 0) {
        model.depth++;
        act();
        model.depth--;
    }
    return model.faults & FAULT_CUTS && below(40) == 0;
}

static void fill_batch(struct actor *actor, uint32_t first) {
    for (actor->count = 0; actor->count < LONGEST_BATCH; actor->count++) {
        actor->urls[actor->count] = first + actor->count;
    }
}

static void offer_everything(struct actor *actor) {
    for (uint32_t first = 0; first < URL_COUNT; first += LONGEST_BATCH) {
        fill_batch(actor, first);
        claim(actor);
        print(actor, actor->count);
    }
    release(actor);
}

static void begin_play(uint64_t seed, enum scheme scheme, unsigned faults) {
    model = (struct model){.seed = seed, .random = seed, .faults = faults};
    model.memory = memory_store_new(small_settings(scheme, 0));
    model.snapshot = memory_store_new(small_settings(scheme, 0));
    for (size_t url = 0; url < URL_COUNT; url++) {
        model.allowance[url] = model.is_owed[url] = true;
    }
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        start(&model.actors[i]);
    }
}

// One more pass prints all that is owed, and the next one nothing.
static void end_play(void) {
    offer_everything(&model.actors[0]);
    for (uint32_t url = 0; url < URL_COUNT; url++) {
        expect(!model.is_owed[url], "lost", url);
        model.allowance[url] = 0;
    }
    offer_everything(&model.actors[1]);

    for (size_t i = 0; i < WORKER_COUNT; i++) {
        worker_kill(&model.actors[i].worker);
    }
    memory_store_free(model.memory);
    memory_store_free(model.snapshot);
}

static void play(uint64_t seed, enum scheme scheme, unsigned faults) {
    begin_play(seed, scheme, faults);
    model.memory->interrupt = interrupt;
    for (int i = 0; i < ACTIONS_PER_SEED; i++) {
        act();
    }
    model.memory->interrupt = NULL;

    for (size_t i = 0; i < WORKER_COUNT; i++) {
        release(&model.actors[i]);
    }
    if (faults & (FAULT_KILLS | FAULT_ROLLBACKS)) {
        stall();
    }
    end_play();
}

// As a run does: it stops at the first failure, and always releases.
static bool offer_until_refused(struct actor *actor) {
    struct worker *worker = &actor->worker;
    bool ok = true;
    for (uint32_t first = 0; ok && first < URL_COUNT; first += LONGEST_BATCH) {
        fill_batch(actor, first);
        actor->printed = 0;
        ok = worker_judge(worker, TASK_CLAIM, actor->urls, actor->count);
        if (ok) {
            print(actor, actor->count);
        }
    }
    ok = engine_release(worker->engine, &worker->error) && ok;
    ok = ok && engine_tidy(worker->engine, &worker->error);
    expect(ok || worker->error.kind == ERROR_NO_ROOM, worker->error.message, 0);
    return ok;
}

// The store fills up at each commit of a run in turn, whose number is the seed.
static void fill_up_at_every_commit(enum scheme scheme, bool regains_room) {
    size_t failure_count = 0;
    bool has_filled = true;
    for (size_t commit = 1; has_filled; commit++) {
        begin_play(commit, scheme, 0);
        model.memory->commits_until_full = commit;
        model.memory->regains_room = regains_room;
        bool ok = offer_until_refused(&model.actors[2]);
        for (uint32_t url = 0; ok && url < URL_COUNT; url++) {
            expect(!model.is_owed[url], "left out of a run that succeeded", url);
        }
        failure_count += !ok;
        has_filled = model.memory->commits_until_full == 0;
        model.memory->commits_until_full = 0;
        model.memory->is_full = false;
        end_play();
    }
    assert_int_equal(failure_count == 0, regains_room);
}

static void play_seeds(enum scheme scheme, unsigned faults) {
    for (uint64_t seed = 1; seed <= (scheme == SCHEME_BLOCKED ? SEED_COUNT : SEED_COUNT / 4);
         seed++) {
        play(seed, scheme, faults);
    }
}

TEST(races_and_cuts_print_each_url_once) {
    play_seeds(SCHEME_BLOCKED, FAULT_CUTS);
    play_seeds(SCHEME_SIMPLEHASH, FAULT_CUTS);
}

TEST(kills_and_stalls_repeat_only_what_was_unsettled) {
    play_seeds(SCHEME_BLOCKED, FAULT_CUTS | FAULT_KILLS | FAULT_STALLS);
    play_seeds(SCHEME_SIMPLEHASH, FAULT_CUTS | FAULT_KILLS | FAULT_STALLS);
}

TEST(forgotten_urls_come_once_more) {
    play_seeds(SCHEME_BLOCKED, FAULT_CUTS | FAULT_KILLS | FAULT_STALLS | FAULT_FORGETTING);
}

TEST(rollbacks_lose_nothing) {
    play_seeds(SCHEME_BLOCKED, ~0U);
    play_seeds(SCHEME_SIMPLEHASH, ~(unsigned)FAULT_FORGETTING);
}

TEST(a_moment_without_room_changes_nothing) {
    fill_up_at_every_commit(SCHEME_BLOCKED, true);
    fill_up_at_every_commit(SCHEME_SIMPLEHASH, true);
}

TEST(a_store_that_stays_full_leaves_exactly_the_rest) {
    fill_up_at_every_commit(SCHEME_BLOCKED, false);
    fill_up_at_every_commit(SCHEME_SIMPLEHASH, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(races_and_cuts_print_each_url_once),
        cmocka_unit_test(kills_and_stalls_repeat_only_what_was_unsettled),
        cmocka_unit_test(forgotten_urls_come_once_more),
        cmocka_unit_test(rollbacks_lose_nothing),
        cmocka_unit_test(a_moment_without_room_changes_nothing),
        cmocka_unit_test(a_store_that_stays_full_leaves_exactly_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
