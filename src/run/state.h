// What every part of a run shares: its engines, its budget and its first failure; and the ways to
// wait without losing the lease, to settle and to count.
#pragma once

#include "filter/filter.h"
#include "run/budget.h"
#include "run/options.h"

struct run {
    const struct run_options *options;
    const struct settings *settings;
    const struct observer *observer;
    struct counts *counts;
    struct filter *filter;
    struct engine *engine; // NULL if the filter does not exist
    bool writes;           // the engine does

    // A dry run finds the repeats in its input by inserting its new lines here.
    struct filter scratch_filter;
    struct engine *scratch_engine;

    struct demands demands;
    struct budget budget;
    bool has_hinted_at_memory;
    bool syncs_output; // it is a file, which must be on disk before its lines are settled
    bool has_failed;
    struct error failure;
};

// Notes a failure that ends the run. The first counts, unless it was only a signal.
void run_fail(struct run *run, const struct error *error);

// Fails if the run must end: for a signal, a failure that was noted, or a lack of memory.
bool run_check(struct run *run, struct error *error);

// In place of the one that it has, if any.
bool run_start_engine(struct run *run, bool writes, struct error *error);

// Makes the budget for these demands and the engines' own, and gives the engines their share. If
// there is too little, the run fails.
void run_share_memory(struct run *run, struct demands demands);

// As engine_classify(). In a dry run, the repeats of earlier lines are duplicates too.
bool run_classify(struct run *run, enum task task, enum scope scope, struct work *work,
                  struct error *error);

// Sleeps until `awaited` is ready (it may be NULL), a signal comes, a child ends or the steady
// clock reaches the deadline (INT64_MAX: never); or until the engine is due, which keeps the claims
// alive. It checks as above.
bool run_wait(struct run *run, struct pollfd *awaited, int64_t deadline, struct error *error);

// The same, for the work of commands, which goes on when the run ends: it only notes failures.
void run_linger(struct run *run, struct pollfd *awaited, int64_t deadline);

// Before each delivery: checks, and then as engine_confirm() if the run claims.
bool run_confirm(struct run *run, struct work *undelivered, struct error *error);

// As engine_settle(), once the output is safe. Fails only if it is not. This only takes note:
// the next claim or tick sends it, or the end of the run.
bool run_settle(struct run *run, const claim_handle *claims, size_t count, struct error *error);

// As the engine's; but there is nothing to flush unless the run claims.
bool run_flush(struct run *run, struct error *error);
bool run_tick(struct run *run, struct error *error);

// Counts the work's duplicates, and returns how many of its lines are new.
uint32_t run_count_duplicates(struct run *run, const struct work *work);
void run_count_errors(struct run *run, uint64_t count);

// Fails if a filter with these settings cannot forget.
bool check_forgetting(const struct settings *settings, struct error *error);

// Explains, from errno, a write to standard output that failed. Returns false.
bool fail_output(struct error *error);
