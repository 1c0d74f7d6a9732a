#include "engine/engine.h"

// A settle waits this long for a claim to ride on.
#define IDLE_DELAY (2 * MILLISECOND)

// So that kill -9 repeats about a second of the consumer's work at most.
#define SETTLE_INTERVAL (SECOND / 2)

// Nothing is delivered on a lease with less than this to go.
#define LEASE_MARGIN (3 * SECOND)

// While a process is at work, this often it reads the heads and the journal anew, and syncs.
#define CHECK_INTERVAL SECOND
// A run that ends this soon after a check, such as the one on opening, skips its last.
#define SHORT_RUN (100 * MILLISECOND)

#define DEFAULT_COPY_LIMIT (32 * MIB)

enum health {
    HEALTH_SOUND,
    HEALTH_FAILED,
    HEALTH_STORE_LOST, // or damaged, so that it would only give the same answer again
};

// Which of the journal's workers this process is. It has all its claims while that stays the same.
struct tenure {
    uint64_t move_count; // the mirror's
    size_t worker;       // SIZE_MAX if it is none, or void
};

struct engine {
    struct store *store;
    struct owner owner;
    bool writes;
    struct mirror mirror;
    struct cache cache;
    struct writer writer;
    struct fold fold;
    struct classifier classifier;

    int64_t last_check; // by the steady clock
    bool has_worked;    // since then
    bool has_warned_of_clock;

    enum health health;
    struct tenure confirmed;
};

// Takes the result of each call that can fail.
static bool note_result(struct engine *engine, bool ok, const struct error *error) {
    if (!ok) {
        bool is_lost = error->kind == ERROR_TRANSIENT || error->kind == ERROR_DAMAGED;
        engine->health = is_lost ? HEALTH_STORE_LOST : HEALTH_FAILED;
    }
    return ok;
}

void engine_set_limits(struct engine *engine, struct fold_limits limits, size_t copy_size) {
    engine->fold.limits = limits;
    cache_set_hold_limit(&engine->cache, copy_size);
}

// Opening and checking

static void check_epochs(struct engine *engine) {
    const struct observer *observer = engine->store->retry->observer;
    if (fold_check_epochs(&engine->fold) && !engine->has_warned_of_clock) {
        engine->has_warned_of_clock = true;
        observer->notice(
            observer->context,
            "warning: the filter has URLs that are dated in the future, so a clock is or "
            "was wrong; a run that writes starts their window anew");
    }
}

struct engine *engine_open(const struct engine_options *options, struct error *error) {
    struct engine *engine = allocate(1, sizeof *engine);
    *engine = (struct engine){
        .store = options->store,
        .owner = *options->owner,
        .writes = options->writes,
        .mirror =
            {
                .store = options->store,
                .settings = options->settings,
                .is_optional = options->has_no_journal,
                .claims = {options->owner->id, .detail_size = detail_size_of(options->settings)},
            },
        .writer = {.mirror = &engine->mirror},
        .fold = {&engine->mirror, &engine->cache, &engine->writer, .owner = &engine->owner},
        .classifier = {&engine->mirror, &engine->cache, options->writes ? &engine->writer : NULL,
                       &engine->fold, &engine->owner, scheme_of(options->settings),
                       .is_bare = options->is_bare},
        .last_check = clock_steady(),
    };
    cache_init(&engine->cache, options->store, options->settings);
    engine_set_limits(engine, (struct fold_limits){MOST_SEGMENT_ENTRIES, 0}, DEFAULT_COPY_LIMIT);
    if ((!options->is_bare && !mirror_load(&engine->mirror, error)) ||
        !classifier_refresh(&engine->classifier, error)) {
        engine_close(engine);
        return NULL;
    }
    check_epochs(engine);
    return engine;
}

void engine_watch_growth(struct engine *engine, void (*on_growth)(void *context), void *context) {
    engine->mirror.on_growth = on_growth;
    engine->mirror.context = context;
}

void engine_close(struct engine *engine) {
    if (engine) {
        classifier_free(&engine->classifier);
        fold_free(&engine->fold);
        writer_free(&engine->writer);
        cache_free(&engine->cache);
        mirror_free(&engine->mirror);
        free(engine);
    }
}

// This is also where the store's clock is read.
static bool check(struct engine *engine, struct error *error) {
    engine->last_check = clock_steady();
    engine->has_worked = false;
    if (engine->classifier.is_bare) {
        return true;
    }
    if (!mirror_check(&engine->mirror, error) || !classifier_refresh(&engine->classifier, error)) {
        return false;
    }
    check_epochs(engine);
    return !engine->writes ||
           (writer_keep_up(&engine->writer, error) && store_sync(engine->store, error));
}

static bool is_check_due(const struct engine *engine) {
    return clock_steady() - engine->last_check >= CHECK_INTERVAL;
}

// Classifying

// An insert stores the details of its new lines, as settling would.
static bool store_new_details(struct engine *engine, const struct work *work, struct error *error) {
    struct buffer details = {0};
    bool ok = true;
    for (uint32_t line = 0; ok && work->detail_size > 0 && line < work->count; line++) {
        if (work->verdicts[line] == VERDICT_NEW) {
            buffer_append(&details, work_detail(work, line), work->detail_size);
        }
        if (details.size >= MOST_DETAIL_BYTES || (details.size > 0 && line + 1 == work->count)) {
            ok = engine->classifier.scheme->store_details(engine->store, buffer_span(&details),
                                                          error);
            details.size = 0;
        }
    }
    buffer_free(&details);
    return ok;
}

static bool classify_and_count(struct engine *engine, enum task task, enum scope scope,
                               struct work *work, struct error *error) {
    // Without a journal, only the heads show what has changed.
    if ((is_check_due(engine) || !engine->mirror.exists) && !check(engine, error)) {
        return false;
    }
    engine->has_worked = true;
    if (!classify(&engine->classifier, task, scope, work, error)) {
        return false;
    }
    if (task != TASK_CLAIM && task != TASK_INSERT) {
        return true;
    }
    uint32_t new_count = work_count_verdicts(work, VERDICT_NEW);
    uint32_t refused = scope == SCOPE_AT_ONCE ? work_count_verdicts(work, VERDICT_NO_ROOM) : 0;
    engine->writer.counts[COUNTER_DUPLICATE] += work->count - new_count - refused;
    if (task == TASK_CLAIM) {
        return true; // its new lines are counted when they are settled
    }
    engine->writer.counts[COUNTER_NEW] += new_count;
    return store_new_details(engine, work, error);
}

bool engine_classify(struct engine *engine, enum task task, enum scope scope, struct work *work,
                     struct error *error) {
    return note_result(engine, classify_and_count(engine, task, scope, work, error), error);
}

// Delivering

int64_t engine_settle_interval(const struct engine *engine) {
    // A window counts from the settling, and leaves a twentieth of its length for that delay.
    int64_t window = engine->mirror.settings->window;
    return window ? MIN(SETTLE_INTERVAL, window / 50) : SETTLE_INTERVAL;
}

static bool has_waited(const struct engine *engine, int64_t delay) {
    return engine->writer.noted_since && clock_steady() - engine->writer.noted_since >= delay;
}

// Since the last call.
static bool has_tenure_changed(struct engine *engine) {
    const struct segment *open = &engine->mirror.open;
    const struct worker_state *self = segment_find_worker(open, engine->owner.id);
    struct tenure before = engine->confirmed;
    engine->confirmed.move_count = engine->mirror.move_count;
    engine->confirmed.worker =
        self && !self->is_void ? (size_t)(self - segment_worker(open, 0)) : SIZE_MAX;
    return before.move_count != engine->confirmed.move_count ||
           before.worker != engine->confirmed.worker;
}

// Each step can take long, or lose claims, so it ends only when none was needed.
bool engine_confirm(struct engine *engine, struct work *undelivered, struct error *error) {
    int64_t oldest_lease = RENEWAL_AGE;
    for (bool ok = true; ok; oldest_lease = LEASE - LEASE_MARGIN) {
        if (writer_lease_age(&engine->writer) >= oldest_lease ||
            has_waited(engine, engine_settle_interval(engine) / 2)) {
            ok = (!is_check_due(engine) || check(engine, error)) &&
                 writer_keep_up(&engine->writer, error);
            engine->has_worked = true;
        } else if (has_tenure_changed(engine)) {
            ok = classify_lapsed(&engine->classifier, undelivered, error);
        } else {
            return true;
        }
    }
    return note_result(engine, false, error);
}

void engine_settle(struct engine *engine, const claim_handle *claims, size_t count) {
    writer_note_ends(&engine->writer, claims, count, true);
}

void engine_release(struct engine *engine, const claim_handle *claims, size_t count) {
    writer_note_ends(&engine->writer, claims, count, false);
}

void engine_count_added(struct engine *engine, uint64_t count) {
    engine->writer.counts[COUNTER_NEW] += count;
}

void engine_count(struct engine *engine, uint64_t duplicate_count, uint64_t error_count) {
    engine->writer.counts[COUNTER_DUPLICATE] += duplicate_count;
    engine->writer.counts[COUNTER_ERROR] += error_count;
    engine->has_worked |= duplicate_count + error_count > 0;
}

bool engine_flush(struct engine *engine, struct error *error) {
    if (!engine->writer.noted_since) {
        return true;
    }
    engine->has_worked = true;
    return note_result(engine, writer_flush(&engine->writer, error), error);
}

bool engine_has_unsent_lines(const struct engine *engine) {
    return claims_have_unsent_lines(&engine->mirror.claims);
}

// Upkeep

static bool needs_checks(const struct engine *engine) {
    return engine->has_worked || engine->mirror.claims.open_count > 0 ||
           mirror_has_sealed(&engine->mirror);
}

int64_t engine_next_tick(const struct engine *engine) {
    if (!engine->writes || engine->health == HEALTH_STORE_LOST) {
        return INT64_MAX;
    }
    if (engine->health == HEALTH_FAILED) {
        return engine->last_check + CHECK_INTERVAL;
    }
    if (fold_has_work(&engine->fold)) {
        return 0;
    }
    return MIN(engine->writer.noted_since ? engine->writer.noted_since + IDLE_DELAY : INT64_MAX,
               needs_checks(engine) ? engine->last_check + CHECK_INTERVAL : INT64_MAX);
}

static bool tick(struct engine *engine, struct error *error) {
    // Commands may still be running, whose claims must hold and whose successes must be stored.
    if (engine->health == HEALTH_FAILED) {
        engine->last_check = clock_steady();
        return writer_keep_up(&engine->writer, error);
    }
    bool folds = fold_has_work(&engine->fold);
    engine->has_worked |= folds;
    // Delivered lines do not wait for a step of a fold.
    if ((folds || has_waited(engine, IDLE_DELAY)) && !engine_flush(engine, error)) {
        return false;
    }
    if (needs_checks(engine) && is_check_due(engine) && !check(engine, error)) {
        return false;
    }
    if (!mirror_has_sealed(&engine->mirror)) {
        fold_free(&engine->fold); // which another may have finished
    }
    return !folds || fold_step(&engine->fold, error);
}

bool engine_tick(struct engine *engine, struct error *error) {
    return !engine->writes || note_result(engine, tick(engine, error), error);
}

bool engine_fold(struct engine *engine, struct error *error) {
    return note_result(
        engine, mirror_poll(&engine->mirror, error) && fold_now(&engine->fold, error), error);
}

bool engine_leave(struct engine *engine, struct error *error) {
    return engine->health == HEALTH_STORE_LOST ||
           (writer_leave(&engine->writer, error) && store_sync(engine->store, error));
}

bool engine_tidy(struct engine *engine, struct error *error) {
    bool is_checked = !engine->has_worked || clock_steady() - engine->last_check < SHORT_RUN;
    if (!is_checked && !check(engine, error)) {
        return false;
    }
    uint32_t sequence = engine->writer.outgoing.sequence;
    if (!fold_before_ending(&engine->fold, error)) {
        return false;
    }
    // A fold has made us a worker again, and the next process could not tell that it is alone.
    if (engine->writer.outgoing.sequence != sequence && !writer_leave(&engine->writer, error)) {
        return false;
    }
    return store_sync(engine->store, error) && store_trim(engine->store, error);
}

const struct mirror *engine_mirror(const struct engine *engine) {
    return &engine->mirror;
}

struct cache *engine_cache(struct engine *engine) {
    return &engine->cache;
}
