// What every end of the pipeline does with the filter: classify, wait, confirm, settle, count,
// leave. It keeps the engine's rules for them, such as which calls may follow a failure.
#pragma once

#include "run/engines.h"
#include "run/run.h"

#include <poll.h>

struct worker {
    const struct run_options *options;
    const struct observer *observer;
    struct counts *counts;
    struct engines engines;
    bool syncs_output; // it is a file, which must be on disk before its lines are settled
    bool has_engine_failed;
    bool is_store_lost;
    bool has_failed;
    struct error failure;
};

// Call worker_close() after a failure too.
bool worker_open(struct worker *worker, const struct filter *filter,
                 const struct run_options *options, struct counts *counts, struct error *error);

// Notes a failure that ends the run. The first counts, unless it was only a signal.
void worker_fail(struct worker *worker, const struct error *error);

// Sends what was settled and gives up all other claims. Gives the failure that was noted, if any.
bool worker_close(struct worker *worker, struct error *error);

// As engines_classify() and engines_claim_new().
bool worker_classify(struct worker *worker, enum task task, const struct work *work,
                     struct error *error);
bool worker_claim_new(struct worker *worker, const struct work *work, struct error *error);

// As engine_classify_some(): it may shorten the work to the lines that had better be delivered
// first.
bool worker_classify_some(struct worker *worker, enum task task, struct work *work,
                          struct error *error);

// Fails if the run must end: for a signal, a failure that was noted, or a lack of memory.
bool worker_check(struct worker *worker, struct error *error);

// Sleeps until `awaited` is ready (it may be NULL), a signal comes, a child ends or the engine is
// due. It keeps the claims alive, and checks as above.
bool worker_wait(struct worker *worker, struct pollfd *awaited, struct error *error);

// The same, for commands that are running when the run ends: it only notes failures.
void worker_linger(struct worker *worker);

// Before each delivery: checks, and then as engine_confirm() if the run claims.
bool worker_confirm(struct worker *worker, const struct work *undelivered, struct error *error);

// As engine_settle() if the run claims, once the output is safe. Fails only if it is not.
bool worker_settle(struct worker *worker, const struct work *delivered, struct error *error);

// The same for so many lines that the engine should not hold a copy of them all: it sends them part
// by part, and only notes a failure to do so.
bool worker_settle_many(struct worker *worker, const struct work *delivered, struct error *error);

// As the engine's.
bool worker_flush(struct worker *worker, struct error *error);
bool worker_tick(struct worker *worker, struct error *error);

// Counts the work's duplicates, and returns how many of its lines are new.
uint32_t worker_count_duplicates(struct worker *worker, const struct work *work);
void worker_count_errors(struct worker *worker, uint64_t count);
