#include "engine/engine.h"

#include "base/memory.h"
#include "engine/absorb.h"
#include "engine/classify.h"

#include <stdlib.h>
#include <sys/param.h>

// A settle waits this long for a claim to ride on.
#define IDLE_DELAY (2 * MILLISECOND)

// So that kill -9 repeats about a second of the consumer's work at most.
#define SETTLE_INTERVAL (SECOND / 2)

// Nothing is delivered on a lease with less than this to go.
#define LEASE_MARGIN (3 * SECOND)

// While a process is at work, this often it checks that the filter is whole, and syncs it.
#define CHECK_INTERVAL SECOND
// A run this short has just made its only check.
#define SHORT_RUN (100 * MILLISECOND)

#define DEFAULT_MEMORY (64 * MIB)
// Records on their way, and the lists of a large work.
#define BUFFER_MEMORY (6 * MIB)

// At a seal: in the checkpoint, and in the next segment with its index.
#define MEMORY_PER_CARRIED_CLAIM ((size_t)40)

// A segment is made shorter than is best if that lets the layers be kept, but not below this.
#define MOST_FOLDED_BYTES_PER_ENTRY 400
// It is always short enough to leave most of the memory to other things.
#define LEAST_MEMORY_PER_ENTRY 64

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

    // As at the last engine_confirm(): a change in either may have cost us claims.
    uint64_t move_count;
    uint32_t void_count;
};

static size_t shortest_limit(const struct engine *engine) {
    size_t best = fold_best_limit(engine->cache.layer_size);
    return MIN(best,
               MAX(engine->cache.layer_size / MOST_FOLDED_BYTES_PER_ENTRY, fold_best_limit(0)));
}

// With a limit of 0, only what the journal needs as it is.
static size_t journal_memory(const struct engine *engine, size_t entry_limit) {
    const struct mirror *mirror = &engine->mirror;
    size_t present = mirror_memory(mirror) + mirror->open.held_count * MEMORY_PER_CARRIED_CLAIM;
    size_t folded = fold_memory(mirror->open.entries.count + mirror->sealed.entries.count);
    return BUFFER_MEMORY +
           (engine->writes ? MAX(present + folded, fold_peak_memory(entry_limit)) : present);
}

size_t engine_wanted_memory(const struct engine *engine) {
    size_t limit = absorb_is_possible(&engine->mirror) ? 0 : shortest_limit(engine);
    return engine->cache.layer_size + journal_memory(engine, limit);
}

// The journal comes first, since its length is not up to this process alone.
static void share_memory(void *context) {
    struct engine *engine = context;
    uint64_t layer_size = engine->cache.layer_size;
    size_t limit = fold_best_limit(layer_size);
    bool fits = engine_wanted_memory(engine) <= engine->memory_limit;
    bool absorbs = fits && absorb_is_possible(&engine->mirror);
    while (fits && !absorbs && layer_size + journal_memory(engine, limit) > engine->memory_limit) {
        limit = MAX(limit - limit / 8, shortest_limit(engine));
    }
    limit = engine->fold.entry_limit =
        MIN(limit, engine->memory_limit / LEAST_MEMORY_PER_ENTRY + 8);
    size_t taken = journal_memory(engine, absorbs ? 0 : limit) + (fits ? 0 : 2 * WORKING_SIZE);
    cache_set_keep_limit(&engine->cache, engine->memory_limit - MIN(taken, engine->memory_limit));
}

void engine_set_memory(struct engine *engine, size_t limit) {
    engine->memory_limit = limit;
    share_memory(engine);
}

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
        .mirror = {options->store, options->settings, options->owner->id, options->has_no_journal,
                   share_memory, .context = engine},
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
    engine->move_count = engine->mirror.move_count;
    check_epochs(engine);
    share_memory(engine);
    return engine;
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

static uint64_t count_verdicts(const struct work *work, enum verdict verdict) {
    uint32_t count = 0;
    for (uint32_t line = 0; line < work->count; line++) {
        count += work->verdicts[line] == verdict;
    }
    return count;
}

static void note_counts(struct engine *engine, enum task task, const struct work *work) {
    uint64_t new_count = count_verdicts(work, VERDICT_NEW);
    if (task == TASK_FORGET) {
        writer_note_forgotten(&engine->writer, work->count - new_count);
        return;
    }
    absorber_note_call(&engine->absorber, work->count, new_count);
    engine->writer.counts[COUNTER_DUPLICATE] += work->count - new_count;
    if (task == TASK_INSERT) {
        engine->writer.counts[COUNTER_NEW] += new_count;
        writer_note_bits(&engine->writer, work);
    }
}

// Without a journal, only the heads show what has changed.
bool engine_classify_some(struct engine *engine, enum task task, const struct work *whole,
                          uint32_t *count, struct error *error) {
    if ((is_check_due(engine) || !engine->mirror.exists) && !check(engine, error)) {
        return false;
    }
    engine->has_worked = true;
    share_memory(engine);
    if (!classify(&engine->classifier, task, whole, count, error)) {
        return false;
    }
    const struct work *work = &(struct work){whole->digests, whole->bit_offsets, whole->verdicts,
                                             count ? *count : whole->count};
    if (task_writes(task)) {
        note_counts(engine, task, work);
    }
    return true;
}

bool engine_classify(struct engine *engine, enum task task, const struct work *work,
                     struct error *error) {
    return engine_classify_some(engine, task, work, NULL, error);
}

bool engine_are_claims_scarce(const struct engine *engine) {
    return are_claims_scarce(&engine->mirror.open);
}

int64_t engine_settle_interval(const struct engine *engine) {
    // A window counts from the settling, and leaves a twentieth of its length for that delay.
    int64_t window = engine->mirror.settings->window;
    return window ? MIN(SETTLE_INTERVAL, window / 50) : SETTLE_INTERVAL;
}

static bool has_waited(const struct engine *engine, int64_t delay) {
    return engine->writer.noted_since && clock_steady() - engine->writer.noted_since >= delay;
}

static bool may_have_lost_claims(struct engine *engine) {
    const struct worker_state *self = segment_find_worker(&engine->mirror.open, engine->owner.id);
    uint32_t void_count = self ? self->void_count : 0;
    bool has_changed =
        engine->move_count != engine->mirror.move_count || engine->void_count != void_count;
    engine->move_count = engine->mirror.move_count;
    engine->void_count = void_count;
    return has_changed;
}

// Each step can take long, or lose claims, so it ends only when none was needed.
bool engine_confirm(struct engine *engine, const struct work *undelivered, struct error *error) {
    int64_t oldest_lease = RENEWAL_AGE;
    for (bool ok = true; ok; oldest_lease = LEASE - LEASE_MARGIN) {
        if (writer_lease_age(&engine->writer) >= oldest_lease ||
            has_waited(engine, engine_settle_interval(engine) / 2)) {
            ok = (!is_check_due(engine) || check(engine, error)) &&
                 writer_keep_up(&engine->writer, error);
            engine->has_worked = true;
        } else if (may_have_lost_claims(engine)) {
            ok = classify_lapsed(&engine->classifier, undelivered, error);
        } else {
            return true;
        }
    }
    return false;
}

void engine_settle(struct engine *engine, const struct work *work) {
    writer_note_bits(&engine->writer, work);
    writer_note_lines(&engine->writer, OP_SETTLE, work);
}

void engine_release(struct engine *engine, const struct work *work) {
    writer_note_lines(&engine->writer, OP_RELEASE, work);
}

void engine_count(struct engine *engine, uint64_t duplicate_count, uint64_t error_count) {
    engine->writer.counts[COUNTER_DUPLICATE] += duplicate_count;
    engine->writer.counts[COUNTER_ERROR] += error_count;
    engine->has_worked |= duplicate_count + error_count > 0;
}

bool engine_flush(struct engine *engine, struct error *error) {
    engine->has_worked |= engine->writer.noted_since != 0;
    return !engine->writer.noted_since || writer_flush(&engine->writer, error);
}

bool engine_has_unsent_lines(const struct engine *engine) {
    return engine->writer.settled.size + engine->writer.bit_offsets.size > 0;
}

static bool needs_checks(const struct engine *engine) {
    return engine->writes && (engine->has_worked || engine->writer.open_count > 0 ||
                              mirror_has_sealed(&engine->mirror));
}

int64_t engine_next_tick(const struct engine *engine) {
    if (engine->writes && fold_has_work(&engine->fold)) {
        return 0;
    }
    return MIN(engine->writer.noted_since ? engine->writer.noted_since + IDLE_DELAY : INT64_MAX,
               needs_checks(engine) ? engine->last_check + CHECK_INTERVAL : INT64_MAX);
}

// Delivered lines do not wait for a step of a fold.
bool engine_tick(struct engine *engine, struct error *error) {
    bool folds = engine->writes && fold_has_work(&engine->fold);
    engine->has_worked |= folds;
    return (!(folds || has_waited(engine, IDLE_DELAY)) || engine_flush(engine, error)) &&
           (!(needs_checks(engine) && is_check_due(engine)) || check(engine, error)) &&
           (!engine->writes ||
            absorb_if_due(&engine->absorber, &engine->mirror, &engine->cache, error)) &&
           (!folds || fold_step(&engine->fold, error));
}

bool engine_leave(struct engine *engine, struct error *error) {
    return writer_leave(&engine->writer, error) && store_sync(engine->store, error);
}

bool engine_tidy(struct engine *engine, struct error *error) {
    bool is_checked = !engine->has_worked || clock_steady() - engine->last_check < SHORT_RUN;
    return (is_checked || check(engine, error)) && fold_before_ending(&engine->fold, error) &&
           store_sync(engine->store, error) && store_trim(engine->store, error);
}

const struct mirror *engine_mirror(const struct engine *engine) {
    return &engine->mirror;
}

struct cache *engine_cache(struct engine *engine) {
    return &engine->cache;
}
