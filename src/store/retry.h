// The one policy for a store that fails or falls silent:
//
//     do { ok = attempt(error); } while (retry_again(retry, ok, error));
#pragma once

#include "base/error.h"
#include "base/file.h"

// Set the first two, and leave the rest zero.
struct retry {
    int64_t timeout;
    const struct observer *observer;

    int64_t failing_since; // 0 while all is well
    int64_t delay;
    bool has_warned;
    bool was_cut_short;        // the last wait was, by the timeout
    struct error last_failure; // once it has warned
};

// Pauses and returns true if the attempt failed and another should follow.
bool retry_again(struct retry *retry, bool has_succeeded, struct error *error);

// For the waits inside an attempt.
struct wait_policy retry_wait_policy(struct retry *retry);

// Attempts in a row that another process's work has undone. All zero before the first.
struct conflicts {
    int64_t since;
    unsigned count;
};

// Notes one, and pauses if there have been several. Fails once they have gone on for the timeout.
bool retry_after_conflict(const struct retry *retry, struct conflicts *conflicts,
                          struct error *error);
