// Several workers share a filter through seeded interleavings and faults. Each is a thread, but
// only one runs at a time, and any operation of the store may hand the turn to another. An exact
// model says how often each URL may be delivered, which must be, and which must be known. A
// delivery is a printed line, which is settled at once, or a job, which runs for a while and may
// fail. One more actor reads, checks, exports and merges meanwhile.
#include "filter/check.h"
#include "filter/copy.h"
#include "filter/merge.h"
#include "tools/seeded.h"
#include "unit/memory_store.h"
#include "unit/testing.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

#define URL_COUNT 1200
#define WORKER_COUNT 4
#define ACTOR_COUNT (WORKER_COUNT + 1)
#define OLD_URL_COUNT 300
#define LONGEST_BATCH 120
#define HELD_BATCHES 3
#define MOST_JOBS 6
#define MOST_DELIVERIES (2 * URL_COUNT)
#define WINDOW (1000 * SECOND)
#define MOST_TURNS 2000000 // past which a worker must be going round in circles

enum fault {
    FAULT_CUTS = 1,
    FAULT_KILLS = 2,
    FAULT_STALLS = 4,
    FAULT_FORGETTING = 8, // and inserting
    FAULT_ROLLBACKS = 16,
    FAULT_CLOCK_JUMPS = 32,
    FAULT_MERGES = 64,
    FAULT_FULL_STORE = 128, // for a while
};

#define USUAL_FAULTS (FAULT_CUTS | FAULT_KILLS | FAULT_STALLS | FAULT_FULL_STORE)

struct setup {
    enum scheme scheme;
    int64_t window;
    unsigned faults;
    int action_count;    // for each actor
    unsigned full_write; // the store is full at this one of the writes that need room; or 0
    bool stays_full;
};

// What had happened before a line was claimed.
struct history {
    uint32_t url_forgets; // as `forget_count` of its URL
    uint32_t all_forgets; // the same for any URL; NEVER_EQUAL if one was being forgotten
    uint32_t lapses;      // of its actor
    bool had_expired;
};

#define NEVER_EQUAL UINT32_MAX

struct batch {
    struct work work;
    uint32_t urls[LONGEST_BATCH];
    struct history histories[LONGEST_BATCH];
    uint32_t next; // the lines before it are delivered or given up
};

// A delivery that is running, or has succeeded and may not be in the store yet.
struct delivery {
    uint32_t url;
    struct history history;
    uint32_t print_count; // of the URL, with this one
    bool was_owed;
    bool is_running;
    bool is_excused; // the URL's allowance has been raised for the loss of this claim
    int64_t settled_at;
    claim_handle claim;
};

struct actor {
    struct process process; // first, so that its connection leads here
    struct owner owner;
    pthread_t thread;
    sem_t turn;
    int64_t last_seen; // in the journal, as far as it knows itself
    bool is_dying;
    bool is_done;
    struct batch batches[HELD_BATCHES];
    uint32_t lapse_count; // rises while others may take it for dead
    struct delivery deliveries[MOST_DELIVERIES];
    uint32_t delivery_count;
};

struct url {
    int allowance; // prints
    bool is_owed;
    bool was_printed; // or its job has succeeded
    bool is_known;    // every process must find it, for a window from `known_at`
    int64_t known_at;
    uint32_t print_count;
    uint32_t forget_count; // rises at the start and at the end of each
    uint32_t forgetter_count;
    bool is_being_merged; // or that was cut off
    int64_t printed_at;
};

static struct model {
    struct setup setup;
    uint64_t seed;
    uint64_t random;
    bool shares_host;
    size_t range_entries;
    unsigned full_until; // a count of writes
    struct memory *memory;
    struct memory *snapshot;
    struct actor actors[ACTOR_COUNT];
    struct actor *running; // NULL while the main thread is
    sem_t end;
    unsigned turn_count;
    unsigned write_count;
    unsigned jump_count;
    uint32_t forget_count; // as those of a URL, for all of them
    uint32_t forgetter_count;
    struct url urls[URL_COUNT];
    char problem[1200];
} model;

// Over all seeds, to show that the faults have met what they are for.
static struct {
    unsigned folds;
    unsigned kills_in_folds;
    unsigned forgets_in_flight;
    unsigned jobs_side_by_side; // of one actor, for one URL
    unsigned successes_after_lapse;
    unsigned stops_for_room;
    unsigned split_ranges;
    unsigned exports_across_folds;
    unsigned merges_across_folds;
    unsigned kills_in_merges;
} tally;

static uint32_t below(uint32_t bound) {
    return (uint32_t)seeded_below(&model.random, bound);
}

static bool happens(enum fault fault, uint32_t one_in) {
    return model.running && model.setup.faults & fault && below(one_in) == 0;
}

static void expect(bool condition, const char *problem, uint32_t url) {
    if (!condition && !model.problem[0]) {
        snprintf(model.problem, sizeof model.problem, "seed %lu, faults %u, write %u: %s (URL %u)",
                 (unsigned long)model.seed, model.setup.faults, model.setup.full_write, problem,
                 url);
    }
}

static int64_t store_time(void) {
    return test_time + model.memory->clock_offset;
}

static enum liveness liveness_of(uint64_t id) {
    for (size_t i = 0; model.shares_host && i < ACTOR_COUNT; i++) {
        if (model.actors[i].owner.id == id) {
            return LIVENESS_ALIVE;
        }
    }
    return model.shares_host ? LIVENESS_DEAD : LIVENESS_UNKNOWN;
}

// Faults

// Its claims are lost, so another worker may repeat each delivery, once.
static void allow_repeats(struct actor *actor) {
    actor->lapse_count++;
    for (uint32_t i = 0; i < actor->delivery_count; i++) {
        model.urls[actor->deliveries[i].url].allowance += !actor->deliveries[i].is_excused;
        actor->deliveries[i].is_excused = true;
    }
}

static void forgive_everything(void) {
    for (struct url *url = model.urls; url < model.urls + URL_COUNT; url++) {
        url->allowance = INT16_MAX;
        url->is_known = false;
        url->forget_count++;
    }
}

// Any masters of a Cluster can go back in time. That may repeat anything and undo a forgetting.
static void roll_back(void) {
    bool saves = below(2);
    uint32_t chosen = saves || below(2) ? ~0U : below(1U << (MEMORY_SHARDS + 1));
    for (uint32_t i = 0; i <= model.memory->settings.shard_count; i++) {
        if (chosen >> i & 1) {
            memory_shard_assign(&(saves ? model.snapshot : model.memory)->shards[i],
                                &(saves ? model.memory : model.snapshot)->shards[i]);
        }
    }
    if (!saves) {
        forgive_everything();
    }
}

static void jump_clock(void) {
    static const int64_t jumps[] = {WINDOW / 3, 2 * WINDOW, 400 * WINDOW};
    model.memory->clock_offset += (below(2) ? 1 : -1) * jumps[below(COUNT_OF(jumps))];
    model.jump_count++;
    forgive_everything();
}

static void pass_time(int64_t duration) {
    test_time += duration;
    for (struct actor *actor = model.actors;
         !model.shares_host && actor < model.actors + ACTOR_COUNT; actor++) {
        const struct engine *engine = actor->process.engine;
        const struct worker_state *self =
            engine ? segment_find_worker(&engine_mirror(engine)->open, actor->owner.id) : NULL;
        actor->last_seen = self ? self->last_seen : actor->last_seen;
        if (store_time() - actor->last_seen >= LEASE) {
            allow_repeats(actor);
        }
    }
}

static void hand_turn_on(struct actor *self) {
    size_t first = below(ACTOR_COUNT);
    for (size_t i = 0; i < ACTOR_COUNT; i++) {
        struct actor *next = &model.actors[(first + i) % ACTOR_COUNT];
        if (!next->is_done) {
            model.running = next;
            sem_post(&next->turn);
            if (self && !self->is_done) {
                sem_wait(&self->turn);
            }
            return;
        }
    }
    model.running = NULL;
    sem_post(&model.end);
}

static void after_pause(void) {
    pass_time(0);
    if (model.running) {
        hand_turn_on(model.running);
    }
}

static void cause_faults(void) {
    if (happens(FAULT_STALLS, 400)) {
        pass_time(model.setup.window && below(2) ? WINDOW / 4
                  : below(2)                     ? 11 * SECOND
                                                 : 4 * SECOND);
    }
    if (happens(FAULT_ROLLBACKS, 200)) {
        roll_back();
    }
    if (happens(FAULT_CLOCK_JUMPS, 600)) {
        jump_clock();
    }
    if (happens(FAULT_FULL_STORE, 1500)) {
        model.full_until = model.write_count + below(30);
    }
    if (happens(FAULT_CUTS, 10)) {
        memory_land_delayed(&model.actors[below(ACTOR_COUNT)].process.connection);
    }
}

static bool is_folding(const struct actor *actor) {
    const struct mirror *mirror =
        actor->process.engine ? engine_mirror(actor->process.engine) : NULL;
    return mirror && mirror_has_sealed(mirror) && mirror->open.folder == actor->owner.id;
}

static enum mishap meet(struct memory_store *store, bool needs_room) {
    struct actor *actor = (struct actor *)store;
    expect(++model.turn_count < MOST_TURNS, "no end in sight", 0);
    if (actor->is_dying || model.problem[0]) {
        return MISHAP_DEATH;
    }
    pass_time(200);
    cause_faults();
    // Now and then a worker sleeps through much of the others' work.
    for (int turns = !model.running || below(8) ? 0 : below(30) ? 1 : 60; turns > 0; turns--) {
        hand_turn_on(actor);
    }
    if (happens(FAULT_KILLS, is_folding(actor) ? 60 : 500)) {
        tally.kills_in_folds += is_folding(actor);
        actor->is_dying = true;
        return MISHAP_DEATH;
    }
    const struct setup *setup = &model.setup;
    model.write_count += needs_room;
    if (model.running && needs_room && setup->full_write &&
        (setup->stays_full ? model.write_count >= setup->full_write
                           : model.write_count == setup->full_write)) {
        return MISHAP_NO_ROOM;
    }
    if (model.running && needs_room && model.write_count < model.full_until) {
        return MISHAP_NO_ROOM;
    }
    return happens(FAULT_CUTS, 40) ? (below(2) ? MISHAP_CUT : MISHAP_DELAY) : MISHAP_NONE;
}

// What workers do. Each returns false if the engine has failed.

// A success is remembered unless its URL was forgotten since the claim. If the claim has lapsed,
// any forgetting at all excuses it.
static void expect_remembered(const struct actor *actor, const struct delivery *delivery) {
    struct url *url = &model.urls[delivery->url];
    bool has_lapsed = delivery->history.lapses != actor->lapse_count;
    if (url->forget_count == delivery->history.url_forgets && url->forgetter_count == 0 &&
        (!has_lapsed || delivery->history.all_forgets == model.forget_count)) {
        tally.successes_after_lapse += has_lapsed;
        url->known_at =
            url->is_known ? MAX(url->known_at, delivery->settled_at) : delivery->settled_at;
        url->is_known = true;
    }
}

static void note_settled(struct actor *actor) {
    if (engine_has_unsent_lines(actor->process.engine)) {
        return;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < actor->delivery_count; i++) {
        if (actor->deliveries[i].is_running) {
            actor->deliveries[kept++] = actor->deliveries[i];
        } else {
            expect_remembered(actor, &actor->deliveries[i]);
        }
    }
    actor->delivery_count = kept;
}

static bool has_expired(const struct url *url) {
    return model.setup.window && store_time() - url->printed_at >= WINDOW;
}

static void fill(const struct actor *actor, struct batch *batch, const uint32_t *urls,
                 uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        batch->urls[i] = urls[i];
        batch->histories[i] =
            (struct history){model.urls[urls[i]].forget_count,
                             model.forgetter_count > 0 ? NEVER_EQUAL : model.forget_count,
                             actor->lapse_count, has_expired(&model.urls[urls[i]])};
    }
    work_fill(&batch->work, &model.memory->settings, batch->urls, 0, count);
    batch->next = count;
}

// Often one that someone is delivering, since that is where workers get in each other's way.
static uint32_t choose_url(void) {
    const struct actor *actor = &model.actors[below(ACTOR_COUNT)];
    return actor->delivery_count > 0 && below(2)
               ? actor->deliveries[below(actor->delivery_count)].url
               : below(URL_COUNT);
}

static void fill_at_random(const struct actor *actor, struct batch *batch) {
    uint32_t urls[LONGEST_BATCH] = {choose_url()};
    uint32_t count = 1 + below(below(2) ? 4 : LONGEST_BATCH);
    for (uint32_t i = 1; i < count; i++) {
        urls[i] = (urls[0] + below(3 * count)) % URL_COUNT;
    }
    fill(actor, batch, urls, count);
}

static bool ask(struct actor *actor, enum task task, struct batch *batch) {
    return engine_classify(actor->process.engine, task, SCOPE_ALL, &batch->work,
                           &actor->process.error);
}

static struct work rest_of(const struct batch *batch, uint32_t end) {
    return work_slice(&batch->work, batch->next, end);
}

static void give_up(struct actor *actor, struct batch *batch, uint32_t end) {
    if (batch->next < end) {
        struct work rest = rest_of(batch, end);
        engine_release(actor->process.engine, rest.claims, rest.count);
        batch->next = end;
    }
}

// Once a forget has answered, nobody is told "seen", however fresh their view of the journal is.
static void expect_not_seen_if_owed(uint32_t url, bool is_seen, const struct url *before) {
    expect(!is_seen || !before->is_owed || before->print_count != model.urls[url].print_count,
           "forgotten, but known", url);
}

// `before` is from when the question was put.
static void expect_answer(uint32_t number, bool is_seen, const struct url *before) {
    const struct url *url = &model.urls[number];
    bool is_unchanged =
        before->forget_count == url->forget_count && before->print_count == url->print_count;
    bool has_window_ended = model.setup.window && store_time() - before->known_at >= WINDOW;
    expect(!is_seen || url->was_printed, "remembered, but never printed", number);
    expect(is_seen || !(is_unchanged && before->is_known) || has_window_ended ||
               model.setup.faults & (FAULT_ROLLBACKS | FAULT_CLOCK_JUMPS),
           "settled, but unknown", number);
    expect_not_seen_if_owed(number, is_seen, before);
}

static bool claim(struct actor *actor, struct batch *batch) {
    struct url before[LONGEST_BATCH] = {0};
    for (uint32_t i = 0; i < batch->work.count; i++) {
        before[i] = model.urls[batch->urls[i]];
    }
    if (!engine_classify(actor->process.engine, TASK_CLAIM, SCOPE_SOME, &batch->work,
                         &actor->process.error)) {
        return false;
    }
    for (uint32_t i = 0; i < batch->work.count; i++) {
        expect_not_seen_if_owed(batch->urls[i], batch->work.verdicts[i] == VERDICT_SEEN,
                                &before[i]);
    }
    batch->next = 0;
    return true;
}

static struct delivery *start_delivery(struct actor *actor, const struct batch *batch,
                                       uint32_t line) {
    uint32_t number = batch->urls[line];
    struct url *url = &model.urls[number];
    // A line that had expired and was forgotten in flight is new on both grounds.
    const struct history *history = &batch->histories[line];
    if (url->forget_count == history->url_forgets || !(history->had_expired || has_expired(url))) {
        expect(url->allowance > 0 || has_expired(url), "printed again", number);
        url->allowance -= url->allowance > 0;
    }
    for (uint32_t i = 0; i < actor->delivery_count; i++) {
        tally.jobs_side_by_side += actor->deliveries[i].url == number;
    }
    assert(actor->delivery_count < MOST_DELIVERIES);
    struct delivery *delivery = &actor->deliveries[actor->delivery_count++];
    *delivery =
        (struct delivery){number,       batch->histories[line], ++url->print_count,
                          url->is_owed, .is_running = true,     .claim = batch->work.claims[line]};
    url->is_owed = false;
    url->printed_at = store_time();
    return delivery;
}

static void succeed(struct actor *actor, struct delivery *delivery) {
    engine_settle(actor->process.engine, &delivery->claim, 1);
    delivery->is_running = false;
    delivery->settled_at = store_time();
    model.urls[delivery->url].was_printed = true;
}

// A job that fails, or is cut off, leaves its URL as it found it.
static void drop_job(struct actor *actor, struct delivery *job) {
    struct url *url = &model.urls[job->url];
    url->allowance += !job->is_excused;
    url->is_owed |= job->was_owed && url->print_count == job->print_count;
    *job = actor->deliveries[--actor->delivery_count];
}

static uint32_t count_jobs(const struct actor *actor) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < actor->delivery_count; i++) {
        count += actor->deliveries[i].is_running;
    }
    return count;
}

static void end_a_job(struct actor *actor) {
    struct delivery *job = actor->deliveries;
    for (uint32_t skipped = below(count_jobs(actor)); !job->is_running || skipped-- > 0;) {
        job++;
    }
    if (below(2)) {
        succeed(actor, job);
    } else {
        engine_release(actor->process.engine, &job->claim, 1);
        drop_job(actor, job);
    }
}

// The engine confirms all undelivered lines at once, so they are put together for it.
static bool confirm(struct actor *actor) {
    uint32_t urls[HELD_BATCHES * LONGEST_BATCH] = {0};
    struct work lines[HELD_BATCHES * LONGEST_BATCH];
    uint32_t count = 0;
    for (struct batch *batch = actor->batches; batch < actor->batches + HELD_BATCHES; batch++) {
        for (uint32_t line = batch->next; line < batch->work.count; line++) {
            urls[count] = batch->urls[line];
            lines[count++] = work_slice(&batch->work, line, line + 1);
        }
    }
    struct work *all = &actor->process.work;
    work_fill(all, &model.memory->settings, urls, 0, count);
    for (uint32_t i = 0; i < count; i++) {
        all->verdicts[i] = *lines[i].verdicts;
        all->claims[i] = *lines[i].claims;
    }
    bool ok = engine_confirm(actor->process.engine, all, &actor->process.error);
    for (uint32_t i = 0; i < count; i++) {
        *lines[i].verdicts = all->verdicts[i];
        *lines[i].claims = all->claims[i];
    }
    return ok;
}

// Prints the lines, or starts jobs for as many of them as it may.
static bool deliver(struct actor *actor, struct batch *batch, uint32_t end, bool starts_jobs) {
    if (batch->next == end) {
        return true;
    }
    if (!confirm(actor)) {
        return false;
    }
    for (; batch->next < end; batch->next++) {
        if (batch->work.verdicts[batch->next] == VERDICT_NEW) {
            struct delivery *delivery = start_delivery(actor, batch, batch->next);
            if (!starts_jobs || count_jobs(actor) > MOST_JOBS) {
                succeed(actor, delivery);
            }
        }
    }
    return true;
}

static bool look(struct actor *actor, struct batch *batch) {
    struct url before[LONGEST_BATCH] = {0};
    for (uint32_t i = 0; i < batch->work.count; i++) {
        before[i] = model.urls[batch->urls[i]];
    }
    bool ok = ask(actor, TASK_LOOK, batch);
    for (uint32_t i = 0; ok && i < batch->work.count; i++) {
        expect_answer(batch->urls[i], batch->work.verdicts[i] == VERDICT_SEEN, &before[i]);
    }
    return ok;
}

static void sleep_for_turns(struct actor *actor, uint32_t count) {
    for (; model.running && count > 0; count--) {
        hand_turn_on(actor);
    }
}

// As for a large batch: one lookup, whose new lines are claimed later, in portions.
static bool claim_in_portions(struct actor *actor, struct batch *batch) {
    if (!ask(actor, TASK_PREVIEW, batch)) {
        return false;
    }
    uint32_t count = batch->work.count;
    bool ok = true;
    for (uint32_t first = 0, end; ok && first < count; first = end) {
        sleep_for_turns(actor, below(30));
        end = first + 1 + below(count - first);
        struct work portion = work_slice(&batch->work, first, end);
        ok = engine_classify(actor->process.engine, TASK_CLAIM, SCOPE_NEW, &portion,
                             &actor->process.error);
        batch->next = first;
        batch->work.count = end;
        ok = ok && deliver(actor, batch, end, false);
    }
    return ok;
}

static void count_forgetter(const struct batch *batch, int change) {
    model.forget_count++;
    model.forgetter_count += (uint32_t)change;
    for (uint32_t i = 0; i < batch->work.count; i++) {
        struct url *url = &model.urls[batch->urls[i]];
        url->forget_count++;
        url->forgetter_count += (uint32_t)change;
        url->is_known = false;
        url->allowance += change > 0 || url->allowance == 0;
    }
}

// The claims of the deliveries that had begun by then are over, and their ends change nothing.
static void note_forgotten(uint32_t url, uint32_t print_count) {
    model.urls[url].is_owed |= model.urls[url].print_count == print_count &&
                               print_count < INT16_MAX && !model.urls[url].is_being_merged;
    for (struct actor *actor = model.actors; actor < model.actors + ACTOR_COUNT; actor++) {
        for (uint32_t i = 0; i < actor->delivery_count; i++) {
            struct delivery *delivery = &actor->deliveries[i];
            if (delivery->url == url && delivery->print_count <= print_count) {
                tally.forgets_in_flight++;
                delivery->is_excused = true;
            }
        }
    }
}

// URLs that have been delivered, whether or not they are settled.
static bool forget(struct actor *actor, struct batch *batch) {
    uint32_t urls[LONGEST_BATCH] = {0};
    uint32_t print_counts[LONGEST_BATCH];
    uint32_t count = 0;
    for (uint32_t url = choose_url(), most = 1 + below(40); url < URL_COUNT && count < most;
         url++) {
        if (model.urls[url].print_count > 0) {
            print_counts[count] = model.urls[url].print_count;
            urls[count++] = url;
        }
    }
    fill(actor, batch, urls, count);
    count_forgetter(batch, 1);
    bool ok = ask(actor, TASK_FORGET, batch);
    count_forgetter(batch, -1);
    bool may_be_undone = model.setup.faults & (FAULT_ROLLBACKS | FAULT_CLOCK_JUMPS);
    for (uint32_t i = 0; ok && !may_be_undone && i < count; i++) {
        note_forgotten(urls[i], print_counts[i]);
    }
    return ok;
}

// An insert may take effect at any time, even after its process has died, so the model gives up
// on owing these URLs.
static bool insert(struct actor *actor, struct batch *batch) {
    fill(actor, batch, &(uint32_t){below(URL_COUNT / 20)}, 1);
    struct url *url = &model.urls[batch->urls[0]];
    url->was_printed = true;
    url->is_owed = false;
    url->print_count += INT16_MAX;
    int64_t start = store_time();
    bool ok = ask(actor, TASK_INSERT, batch) &&
              engine_flush(actor->process.engine, &actor->process.error);
    if (ok && url->forget_count == batch->histories[0].url_forgets && url->forgetter_count == 0) {
        url->is_known = true;
        url->known_at = start;
        url->allowance += has_expired(url); // for one that has claimed it meanwhile
        url->printed_at = MAX(url->printed_at, start);
    }
    return ok;
}

// The URLs that were just forgotten, whose earlier jobs may still be running.
static bool start_again(struct actor *actor, struct batch *batch) {
    fill(actor, batch, batch->urls, batch->work.count);
    return claim(actor, batch) && deliver(actor, batch, batch->work.count, true);
}

static bool act(struct actor *actor) {
    struct batch *batch = &actor->batches[below(HELD_BATCHES)];
    uint32_t choice = below(20);
    uint32_t end =
        below(2) ? batch->work.count : batch->next + below(batch->work.count - batch->next + 1);
    if (count_jobs(actor) > 0 && below(4) == 0) {
        end_a_job(actor);
        return below(2) || engine_flush(actor->process.engine, &actor->process.error);
    }
    if (choice < 8) {
        return deliver(actor, batch, end, choice < 4);
    }
    if (choice < 10) {
        return engine_tick(actor->process.engine, &actor->process.error);
    }
    give_up(actor, batch, choice == 10 ? end : batch->work.count);
    if (choice == 10) {
        return true;
    }
    if (choice >= 17 && model.setup.faults & FAULT_FORGETTING) {
        if (choice == 17 || model.setup.scheme == SCHEME_SIMPLEHASH) {
            return insert(actor, batch);
        }
        return forget(actor, batch) && (below(2) || start_again(actor, batch));
    }
    fill_at_random(actor, batch);
    return (choice < 13 ? look : choice == 13 ? claim_in_portions : claim)(actor, batch);
}

static void connect_actor(struct actor *actor) {
    process_connect(&actor->process, model.memory);
    actor->process.connection.meet = meet;
    actor->is_dying = false;
}

// The first actor folds often.
static void choose_limits(const struct actor *actor) {
    static const size_t segment_entries[] = {40, 160, MOST_SEGMENT_ENTRIES};
    static const size_t copy_sizes[] = {0, KIB, 200 * MIB};
    struct fold_limits limits = {segment_entries[actor == model.actors ? 0 : below(3)],
                                 model.range_entries};
    engine_set_limits(actor->process.engine, limits, copy_sizes[below(3)]);
}

static bool start(struct actor *actor) {
    connect_actor(actor);
    actor->owner = (struct owner){random_id(), liveness_of};
    if (!process_start(&actor->process, &actor->owner)) {
        return false;
    }
    choose_limits(actor);
    return true;
}

// A worker that stops for lack of room must still have settled all that it printed.
static void stop(struct actor *actor, bool ok) {
    struct process *process = &actor->process;
    bool is_full = !ok && process->error.kind == ERROR_NO_ROOM;
    tally.stops_for_room += is_full;
    for (uint32_t i = actor->delivery_count; i-- > 0;) {
        if (actor->deliveries[i].is_running) {
            drop_job(actor, &actor->deliveries[i]);
        }
    }
    if (ok || is_full) {
        ok = engine_leave(process->engine, &process->error);
        if (ok) {
            note_settled(actor);
        }
        ok = ok && (is_full || engine_tidy(process->engine, &process->error) ||
                    process->error.kind == ERROR_NO_ROOM);
    }
    expect(ok || actor->is_dying, process->error.message, 0);
    allow_repeats(actor);
    actor->delivery_count = 0;
    for (size_t i = 0; i < HELD_BATCHES; i++) {
        work_free(&actor->batches[i].work);
        actor->batches[i].next = 0;
    }
    process_kill(process);
    actor->owner.id = 0;
}

static void work(struct actor *actor) {
    for (int actions = model.setup.action_count; actions > 0 && !model.problem[0]; actions--) {
        bool ok = start(actor);
        for (; ok && actions > 0 && below(60); actions--) {
            if ((ok = act(actor))) {
                note_settled(actor);
            }
            pass_time(below(4) ? 0 : 100 * MILLISECOND);
            hand_turn_on(actor);
        }
        stop(actor, ok);
    }
}

// What the last actor does. Each returns false if it has failed.

// It keeps its heads while the others replace the parts.
static bool read_on(struct actor *actor) {
    bool ok = process_open(&actor->process, false);
    if (ok) {
        choose_limits(actor);
    }
    for (int i = 0; ok && i < 5; i++) {
        sleep_for_turns(actor, below(20));
        fill_at_random(actor, actor->batches);
        ok = look(actor, actor->batches);
    }
    work_free(&actor->batches->work);
    return ok;
}

static bool check(struct actor *actor) {
    struct check found;
    bool ok = filter_check(&actor->process.filter, false, &found, &actor->process.error);
    expect(!ok || found.bad_count == 0, "check has found damage", 0);
    return ok;
}

// A copy answers as the filter might have at any time during the export, if the clock was steady.
static bool export(struct actor *actor) {
    struct url *before = memcpy(allocate(1, sizeof model.urls), model.urls, sizeof model.urls);
    uint32_t fold_count = memory_fold_count(model.memory);
    unsigned jump_count = model.jump_count;
    struct memory *memory = memory_new_empty();
    memory->clock_offset = model.memory->clock_offset;
    struct process copy;
    process_connect(&copy, memory);
    bool ok = filter_copy(&actor->process.filter, &copy.filter, &actor->process.error);
    if (ok) {
        tally.exports_across_folds += memory_fold_count(model.memory) != fold_count;
        work_fill(&copy.work, &memory->settings, NULL, 0, URL_COUNT);
        struct check found;
        expect(filter_check(&copy.filter, false, &found, &copy.error) && found.bad_count == 0 &&
                   process_open(&copy, false) &&
                   engine_classify(copy.engine, TASK_LOOK, SCOPE_ALL, &copy.work, &copy.error),
               copy.error.message, 0);
        bool has_clock_jumped = model.jump_count != jump_count;
        for (uint32_t url = 0; !has_clock_jumped && url < URL_COUNT; url++) {
            expect_answer(url, copy.work.verdicts[url] == VERDICT_SEEN, &before[url]);
        }
    }
    process_kill(&copy);
    memory_free(memory);
    free(before);
    return ok;
}

static void mark_merged(struct url *urls, uint32_t count, bool is_being_merged) {
    for (struct url *url = urls; url < urls + count; url++) {
        url->is_being_merged = is_being_merged;
        url->was_printed = true;
        url->is_owed = false;
        url->print_count++;
    }
}

// The source has also seen and forgotten the URLs before its own, which must change nothing.
static bool merge(struct actor *actor) {
    enum {
        MOST = 30
    };
    uint32_t count = 1 + below(MOST);
    uint32_t first = choose_url();
    first = MIN(MAX(first, MOST), URL_COUNT - MOST);
    struct memory *memory = memory_new(model.memory->settings);
    memory->clock_offset = model.memory->clock_offset;
    int64_t start = store_time();
    memory_fold_in(memory, TASK_INSERT, first - MOST, MOST + count, model.range_entries);
    memory_fold_in(memory, TASK_FORGET, first - MOST, MOST, model.range_entries);
    struct process source;
    process_connect(&source, memory);

    struct url *urls = model.urls + first;
    struct url before[MOST];
    memcpy(before, urls, sizeof before);
    uint32_t fold_count = memory_fold_count(model.memory);
    mark_merged(urls, count, true);
    bool ok =
        merge_filter(&source.filter, &actor->process.filter, &(uint64_t){0}, &actor->process.error);
    mark_merged(urls, count, !ok);
    tally.merges_across_folds += ok && memory_fold_count(model.memory) > fold_count + 2;
    tally.kills_in_merges += actor->is_dying;
    for (uint32_t i = 0; ok && i < count; i++) {
        if (urls[i].forget_count == before[i].forget_count && urls[i].forgetter_count == 0) {
            urls[i].known_at = urls[i].is_known ? MAX(urls[i].known_at, start) : start;
            urls[i].is_known = true;
        }
    }
    memory_free(memory);
    return ok;
}

static bool is_any_worker_left(void) {
    bool is_any = false;
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        is_any |= !model.actors[i].is_done;
    }
    return is_any && !model.problem[0];
}

static void look_after(struct actor *actor) {
    static bool (*const jobs[])(struct actor *) = {read_on, check, export, merge, merge};
    while (is_any_worker_left()) {
        connect_actor(actor);
        bool ok = jobs[below(model.setup.faults & FAULT_MERGES ? 5 : 3)](actor);
        const char *message = actor->process.error.message;
        expect(ok || actor->is_dying || strstr(message, "make room"), message, 0);
        process_kill(&actor->process);
        sleep_for_turns(actor, 1 + below(30));
    }
}

static void *live(void *context) {
    struct actor *actor = context;
    sem_wait(&actor->turn);
    if (actor < model.actors + WORKER_COUNT) {
        work(actor);
    } else if (model.setup.scheme == SCHEME_BLOCKED) {
        look_after(actor);
    }
    actor->is_done = true;
    hand_turn_on(actor);
    return NULL;
}

// The end of a play, with no more faults

static void offer_everything(void) {
    struct actor *actor = &model.actors[0];
    bool ok = start(actor);
    for (uint32_t first = 0; ok && first < URL_COUNT; first += LONGEST_BATCH) {
        uint32_t urls[LONGEST_BATCH];
        for (uint32_t i = 0; i < LONGEST_BATCH; i++) {
            urls[i] = first + i;
        }
        fill(actor, actor->batches, urls, LONGEST_BATCH);
        ok = claim(actor, actor->batches) && deliver(actor, actor->batches, LONGEST_BATCH, false);
    }
    stop(actor, ok);
}

static void expect_nothing_owed(void) {
    for (uint32_t url = 0; url < URL_COUNT; url++) {
        expect(!model.urls[url].is_owed, "lost", url);
        model.urls[url].allowance = 0;
    }
}

static void expect_whole(void) {
    connect_actor(&model.actors[0]);
    expect(check(&model.actors[0]), model.actors[0].process.error.message, 0);
    expect(!memory_has_strays(model.memory), "a part was left behind", 0);
    struct head head = memory_head(model.memory, 0);
    for (uint32_t i = 1; i < head.count; i++) {
        tally.split_ranges += head.parts[i].first != head.parts[i - 1].first;
    }
    head_free(&head);
}

static void check_the_end(void) {
    pass_time(model.shares_host ? 0 : 2 * LEASE);
    expect_whole();
    offer_everything();
    // If a shard and the journal went back unequally, a repeat may show only after the next fold.
    if (model.setup.faults & FAULT_ROLLBACKS) {
        offer_everything();
    }
    expect_nothing_owed();
    if (!(model.setup.faults & FAULT_CLOCK_JUMPS && model.setup.window)) {
        offer_everything();
    }
    // Whatever the clock has done, once it is steady all is new again after a window and a half.
    if (model.setup.window) {
        pass_time(WINDOW + WINDOW / (model.setup.faults & FAULT_CLOCK_JUMPS ? 2 : 4));
        for (uint32_t url = 0; url < URL_COUNT; url++) {
            model.urls[url].allowance = model.urls[url].is_owed = true;
        }
        offer_everything();
        expect_nothing_owed();
        offer_everything();
    }
}

// Some filters have been upgraded, and so have frozen parts beneath their runs.
static void make_filter(void) {
    struct settings settings = memory_settings(model.setup.scheme, model.setup.window);
    settings.shard_count = below(3) ? settings.shard_count : 1;
    struct old_filter old = {1 + below(2), OLD_URL_COUNT, OLD_URL_COUNT / 4};
    bool is_old = settings.scheme == SCHEME_BLOCKED && below(3) == 0;
    model.memory = is_old ? memory_new_old(settings, old) : memory_new(settings);
    for (uint32_t i = 0; i < URL_COUNT; i++) {
        bool is_known = is_old && i >= old.forgotten_count && i < old.count;
        model.urls[i] = is_known ? (struct url){.was_printed = true,
                                                .is_known = true,
                                                .known_at = store_time(),
                                                .print_count = 1,
                                                .printed_at = store_time()}
                                 : (struct url){.allowance = 1,
                                                .is_owed = true,
                                                .was_printed = is_old && i < old.count};
    }
    if (is_old) {
        memory_fold_in(model.memory, TASK_INSERT, 0, 0, 0);
    }
}

// A merge's own engine cannot ask the model who is alive, so with merges nobody shares a host.
static void play(uint64_t seed, struct setup setup) {
    static const size_t range_entries[] = {2, 20, 60, 1000};
    test_time = SECOND;
    model = (struct model){setup, seed, seed,
                           .shares_host = seed % 3 == 0 && !(setup.faults & FAULT_MERGES),
                           .range_entries = range_entries[seed % COUNT_OF(range_entries)]};
    make_filter();
    model.snapshot = memory_clone(model.memory);
    on_pause = after_pause;
    sem_init(&model.end, 0, 0);
    for (struct actor *actor = model.actors; actor < model.actors + ACTOR_COUNT; actor++) {
        process_connect(&actor->process, model.memory);
        sem_init(&actor->turn, 0, 0);
        pthread_create(&actor->thread, NULL, live, actor);
    }
    hand_turn_on(NULL);
    sem_wait(&model.end);
    for (size_t i = 0; i < ACTOR_COUNT; i++) {
        pthread_join(model.actors[i].thread, NULL);
    }
    tally.folds += memory_fold_count(model.memory);
    unsigned write_count = model.write_count;
    check_the_end();
    model.write_count = write_count;
    memory_free(model.memory);
    memory_free(model.snapshot);
    if (model.problem[0]) {
        fail_msg("%s", model.problem);
    }
}

static uint64_t number_from(const char *variable, uint64_t usual) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : usual;
}

// MODEL_SEEDS=N tries more of them, and MODEL_FIRST_SEED=N others. MODEL_TESTS is a pattern.
static void play_seeds(enum scheme scheme, int64_t window, unsigned faults) {
    uint64_t first = number_from("MODEL_FIRST_SEED", 1);
    uint64_t count = number_from("MODEL_SEEDS", 12) / (scheme == SCHEME_BLOCKED ? 1 : 3);
    tally.folds = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        play(seed, (struct setup){scheme, window, faults, .action_count = 150});
    }
    assert_true(tally.folds >= count);
}

TEST(races_and_cuts_print_each_url_once) {
    play_seeds(SCHEME_BLOCKED, 0, FAULT_CUTS);
    play_seeds(SCHEME_SIMPLEHASH, 0, FAULT_CUTS);
    assert_true(tally.split_ranges > 100 && tally.exports_across_folds > 5);
}

TEST(kills_and_stalls_repeat_only_what_was_unsettled) {
    play_seeds(SCHEME_BLOCKED, 0, USUAL_FAULTS);
    play_seeds(SCHEME_SIMPLEHASH, 0, USUAL_FAULTS);
    assert_true(tally.kills_in_folds > 10 && tally.successes_after_lapse > 100);
}

TEST(forgotten_urls_come_once_more_even_if_they_were_in_flight) {
    play_seeds(SCHEME_BLOCKED, 0, USUAL_FAULTS | FAULT_FORGETTING);
    assert_true(tally.forgets_in_flight > 100 && tally.jobs_side_by_side > 20);
}

TEST(a_window_holds_and_ends) {
    play_seeds(SCHEME_BLOCKED, WINDOW, USUAL_FAULTS);
    play_seeds(SCHEME_BLOCKED, WINDOW, USUAL_FAULTS | FAULT_FORGETTING);
}

TEST(merges_add_their_urls_and_undo_no_later_forget) {
    play_seeds(SCHEME_BLOCKED, 0, USUAL_FAULTS | FAULT_FORGETTING | FAULT_MERGES);
    play_seeds(SCHEME_BLOCKED, WINDOW, USUAL_FAULTS | FAULT_FORGETTING | FAULT_MERGES);
    assert_true(tally.merges_across_folds > 5 && tally.kills_in_merges > 5);
}

TEST(clocks_that_jump_lose_nothing_and_leave_the_window_working) {
    play_seeds(SCHEME_BLOCKED, WINDOW, ~(unsigned)FAULT_ROLLBACKS);
}

TEST(rollbacks_lose_nothing) {
    play_seeds(SCHEME_BLOCKED, 0, ~0U);
    play_seeds(SCHEME_SIMPLEHASH, 0, ~0U);
}

static void fill_store_at_every_write(bool stays_full) {
    struct setup setup = {SCHEME_BLOCKED, .action_count = 50, .stays_full = stays_full};
    for (uint64_t seed = 2; seed <= 3; seed++) {
        setup.full_write = 0;
        play(seed, setup);
        unsigned write_count = model.write_count;
        assert_true(write_count > 40);
        for (setup.full_write = 1; setup.full_write <= write_count; setup.full_write++) {
            play(seed, setup);
        }
    }
}

TEST(a_store_that_is_full_once_changes_nothing) {
    tally.stops_for_room = 0;
    fill_store_at_every_write(false);
    assert_int_equal(tally.stops_for_room, 0);
}

TEST(a_store_that_stays_full_leaves_exactly_the_rest) {
    fill_store_at_every_write(true);
    assert_true(tally.stops_for_room > 100);
}

int main(void) {
    // Handing the turn on is far cheaper within one core.
    cpu_set_t cores = {0};
    CPU_SET((size_t)sched_getcpu(), &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // each short-lived engine would clear a huge page
    cmocka_set_test_filter(getenv("MODEL_TESTS"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(races_and_cuts_print_each_url_once),
        cmocka_unit_test(kills_and_stalls_repeat_only_what_was_unsettled),
        cmocka_unit_test(forgotten_urls_come_once_more_even_if_they_were_in_flight),
        cmocka_unit_test(a_window_holds_and_ends),
        cmocka_unit_test(merges_add_their_urls_and_undo_no_later_forget),
        cmocka_unit_test(clocks_that_jump_lose_nothing_and_leave_the_window_working),
        cmocka_unit_test(rollbacks_lose_nothing),
        cmocka_unit_test(a_store_that_is_full_once_changes_nothing),
        cmocka_unit_test(a_store_that_stays_full_leaves_exactly_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
