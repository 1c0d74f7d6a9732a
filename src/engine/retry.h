// The one policy for a store that fails or falls silent:
//
//     do { ok = attempt(error); } while (retry_again(retry, ok, error));
#pragma once

#include "base/error.h"
#include "base/wait_policy.h"

struct observer {
    void (*notice)(void *context, const char *message); // from any thread
    void (*tick)(void *context);                        // now and then, from the main thread
    void *context;
};

struct retry {
    int64_t timeout;
    struct observer observer;
    bool outlasts_signal; // printed lines are unsettled, so one signal does not end the wait

    int64_t failing_since; // 0 while all is well
    int64_t delay;
    bool has_warned;
    bool has_warned_of_signal;
};

// Pauses and returns true if the attempt failed and another should follow.
bool retry_again(struct retry *retry, bool has_succeeded, struct error *error);

// Fails if a signal asks for an end that nothing stands against.
bool retry_check_signals(struct retry *retry, struct error *error);

// For the waits inside an attempt.
struct wait_policy retry_wait_policy(struct retry *retry);
