#include "engine/engine.h"

#include "engine/absorb.h"

// A settle waits this long for a claim to ride on.
#define IDLE_DELAY (2 * MILLISECOND)

// So that kill -9 repeats about a second of the consumer's work at most.
#define SETTLE_INTERVAL (SECOND / 2)

// Nothing is delivered on a lease with less than this to go.
#define LEASE_MARGIN (3 * SECOND)

// While a process is at work, this often it checks that the filter is whole, and syncs it.
#define CHECK_INTERVAL SECOND
// A run that ends this soon after a check, such as the one on opening, skips its last.
#define SHORT_RUN (100 * MILLISECOND)

#define DEFAULT_MEMORY (64 * MIB)
#define BUFFER_MEMORY (4 * MIB) // records on their way
// Beside other workers, also what one read of their records adds before any copies can give way.
#define SHARED_BUFFER_MEMORY (14 * MIB)

// A segment is made shorter than is best if that lets the layers be kept, but not below this.
#define MOST_FOLDED_BYTES_PER_ENTRY 400
// It is always short enough to leave most of the memory to other things.
#define LEAST_MEMORY_PER_ENTRY 40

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
    struct absorber absorber;

    size_t memory_limit;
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

// Memory

static size_t shortest_limit(const struct engine *engine) {
    size_t best = fold_best_limit(engine->cache.layer_size);
    return MIN(best,
               MAX(engine->cache.layer_size / MOST_FOLDED_BYTES_PER_ENTRY, fold_best_limit(0)));
}

static size_t working_limit(size_t memory_limit) {
    return MIN(WORKING_SIZE, memory_limit / 32 + KIB);
}

size_t engine_most_journal_memory(size_t limit) {
    return SHARED_BUFFER_MEMORY + fold_peak_memory(fold_best_limit(UINT64_MAX)) +
           3 * working_limit(limit);
}

// With a limit of 0, only what the journal needs as it is.
static size_t journal_memory(const struct engine *engine, size_t entry_limit) {
    const struct mirror *mirror = &engine->mirror;
    bool is_shared = mirror->open.live_worker_count > (engine->writes ? 1 : 0);
    size_t buffers = BUFFER_MEMORY + (is_shared ? SHARED_BUFFER_MEMORY : 0);
    size_t present = segment_memory(&mirror->open) + segment_memory(&mirror->sealed) +
                     mirror->open.held_count * MEMORY_PER_CARRIED_CLAIM;
    if (!engine->writes) {
        return buffers + present;
    }
    // A step of a fold gathers entries, up to the working limit. If the filter grows, the step's
    // new layers can take twice as much again before any copies give way.
    size_t entry_count = mirror->open.entries.count + mirror->sealed.entries.count + entry_limit;
    size_t step = 3 * MIN(entry_count * MEMORY_PER_CHANGE, engine->cache.working_limit);
    size_t claims =
        mirror->claims.table.size + mirror->claims.details.size + mirror->claims.ended.size;
    return buffers + MAX(present, fold_peak_memory(entry_limit)) + step + claims;
}

size_t engine_wanted_memory(const struct engine *engine) {
    size_t limit =
        absorb_is_possible(&engine->absorber, &engine->mirror) ? 0 : shortest_limit(engine);
    return engine->cache.layer_size + journal_memory(engine, limit);
}

// Divides the limit between the journal and copies of the layers. The journal comes first, since
// its length is not up to this process alone; but its segments are made shorter if all the layers
// then fit.
static void share_memory(void *context) {
    struct engine *engine = context;
    uint64_t layer_size = engine->cache.layer_size;
    size_t limit = fold_best_limit(layer_size);
    bool fits = engine_wanted_memory(engine) <= engine->memory_limit;
    bool absorbs = fits && absorb_is_possible(&engine->absorber, &engine->mirror);
    while (fits && !absorbs && layer_size + journal_memory(engine, limit) > engine->memory_limit) {
        limit = MAX(limit - limit / 8, shortest_limit(engine));
    }
    engine->fold.entry_limit = MIN(limit, engine->memory_limit / LEAST_MEMORY_PER_ENTRY + 8);
    engine->cache.working_limit = working_limit(engine->memory_limit);
    size_t taken = journal_memory(engine, absorbs ? 0 : engine->fold.entry_limit);
    taken += fits ? 0 : 2 * engine->cache.working_limit;
    cache_set_keep_limit(&engine->cache, engine->memory_limit - MIN(taken, engine->memory_limit));
}

void engine_set_memory(struct engine *engine, size_t limit) {
    engine->memory_limit = limit;
    share_memory(engine);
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
    // With a window, only replay shows the epochs that check_epochs() warns of.
    bool defers = options->is_asked_little && !options->settings->window;
    struct engine *engine = allocate(1, sizeof *engine);
    *engine = (struct engine){
        .store = options->store,
        .owner = *options->owner,
        .writes = options->writes,
        .mirror = {.store = options->store,
                   .settings = options->settings,
                   .is_optional = options->has_no_journal,
                   .deferred = defers ? pages_allocate(MOST_DEFERRED_SIZE) : NULL,
                   .claims = {options->owner->id, .detail_size = detail_size_of(options->settings)},
                   .on_growth = share_memory,
                   .context = engine},
        .writer = {.mirror = &engine->mirror},
        .fold = {&engine->mirror, &engine->cache, &engine->writer, .owner = &engine->owner},
        .classifier = {&engine->mirror, &engine->cache, options->writes ? &engine->writer : NULL,
                       &engine->fold, &engine->owner, options->scheme, .is_bare = options->is_bare},
        .memory_limit = DEFAULT_MEMORY,
        .last_check = clock_steady(),
    };
    cache_init(&engine->cache, options->store, options->settings, options->scheme->decode_head);
    if ((!options->is_bare && !mirror_load(&engine->mirror, error)) ||
        !classifier_refresh(&engine->classifier, error)) {
        engine_close(engine);
        return NULL;
    }
    check_epochs(engine);
    share_memory(engine);
    return engine;
}

void engine_close(struct engine *engine) {
    if (engine) {
        classifier_free(&engine->classifier);
        update_free(&engine->fold.update);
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
    share_memory(engine);
    if (!classify(&engine->classifier, task, scope, work, error)) {
        return false;
    }
    if (task != TASK_CLAIM && task != TASK_INSERT) {
        return true;
    }
    uint32_t new_count = work_count_verdicts(work, VERDICT_NEW);
    absorber_note_call(&engine->absorber, work->count, new_count);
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
    if (!absorb_if_due(&engine->absorber, &engine->mirror, &engine->cache, error)) {
        return false;
    }
    return !folds || fold_step(&engine->fold, error);
}

bool engine_tick(struct engine *engine, struct error *error) {
    return !engine->writes || note_result(engine, tick(engine, error), error);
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
