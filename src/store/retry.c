#include "store/retry.h"

#include "base/clock.h"
#include "base/units.h"

#include <bsd/stdlib.h>
#include <sys/param.h>

#define FIRST_DELAY (10 * MILLISECOND)
#define LONGEST_DELAY (500 * MILLISECOND)

// After this, a new connection has the better chance: the master may have changed.
#define LONGEST_SILENCE (3 * SECOND)
// What any reply may take, even after a signal or the timeout.
#define SHORTEST_SILENCE (500 * MILLISECOND)

// So many conflicts are ordinary, and neither paused for nor timed.
#define ORDINARY_CONFLICTS 8

static void notify(const struct retry *retry, const char *message) {
    retry->observer->notice(retry->observer->context, message);
}

static bool has_expired(void *context, int64_t silence) {
    struct retry *retry = context;
    if (silence < SHORTEST_SILENCE) {
        return false;
    }
    int64_t now = clock_steady();
    int64_t since = retry->failing_since ? retry->failing_since : now - silence;
    if (retry->observer->may_go_on(retry->observer->context) && now - since < retry->timeout &&
        silence < LONGEST_SILENCE) {
        return false;
    }
    retry->failing_since = since;
    retry->was_cut_short = silence < LONGEST_SILENCE;
    return true;
}

struct wait_policy retry_wait_policy(struct retry *retry) {
    return (struct wait_policy){has_expired, retry};
}

static bool give_up(const struct retry *retry, struct error *error) {
    return error_append(error, "; gave up after %s (--timeout)",
                        duration_text(retry->timeout).text);
}

bool retry_again(struct retry *retry, bool has_succeeded, struct error *error) {
    if (has_succeeded) {
        if (retry->has_warned) {
            notify(retry, "the store is back; carrying on");
        }
        retry->failing_since = retry->delay = 0;
        retry->has_warned = retry->was_cut_short = false;
        return false;
    }
    if (error->kind != ERROR_TRANSIENT || !observer_check(retry->observer, error)) {
        return false;
    }
    int64_t now = clock_steady();
    retry->failing_since = retry->failing_since ? retry->failing_since : now;
    int64_t remaining = retry->failing_since + retry->timeout - now;
    if (remaining <= 0) {
        // Silence for the timeout's last moments says less than the failure before it.
        *error = retry->was_cut_short && retry->has_warned ? retry->last_failure : *error;
        return give_up(retry, error);
    }
    retry->last_failure = *error;
    if (!retry->has_warned) {
        retry->has_warned = true;
        error_append(error, "; retrying for up to %s", duration_text(retry->timeout).text);
        notify(retry, error->message);
    }
    // The jitter keeps many workers from coming back in step.
    int64_t pause = retry->delay + arc4random_uniform((uint32_t)retry->delay / 4 + 1);
    clock_pause(MIN(pause, remaining));
    retry->delay = MIN(MAX(2 * retry->delay, FIRST_DELAY), LONGEST_DELAY);
    return true;
}

bool retry_after_conflict(const struct retry *retry, struct conflicts *conflicts,
                          struct error *error) {
    if (++conflicts->count <= ORDINARY_CONFLICTS) {
        conflicts->since = clock_steady();
        return true;
    }
    if (clock_steady() - conflicts->since >= retry->timeout) {
        fail_as(error, ERROR_TRANSIENT, "the filter keeps changing under this process");
        return give_up(retry, error);
    }
    clock_pause(arc4random_uniform(FIRST_DELAY));
    return observer_check(retry->observer, error);
}
