#include "engine/retry.h"

#include "base/clock.h"
#include "base/signals.h"
#include "base/units.h"

#include <bsd/stdlib.h>
#include <sys/param.h>

#define FIRST_DELAY (10 * MILLISECOND)
#define LONGEST_DELAY (500 * MILLISECOND)

// After this, a new connection has the better chance: the master may have changed.
#define LONGEST_SILENCE (3 * SECOND)
#define SILENCE_AFTER_SIGNAL (500 * MILLISECOND)

static void notify(const struct retry *retry, const char *message) {
    retry->observer.notice(retry->observer.context, message);
}

static bool must_stop(const struct retry *retry) {
    return retry->outlasts_signal ? signals_stop_count() > 1 : signals_stop() != 0;
}

static void while_waiting(struct retry *retry) {
    retry->observer.tick(retry->observer.context);
    if (signals_stop() && !must_stop(retry) && !retry->has_warned_of_signal) {
        retry->has_warned_of_signal = true;
        notify(retry, "waiting for the store to note what was printed; "
                      "another signal ends the wait, and those lines may come again");
    }
}

bool retry_check_signals(struct retry *retry, struct error *error) {
    return !must_stop(retry) || fail_as(error, ERROR_INTERRUPTED, "interrupted");
}

static bool has_expired(void *context, int64_t silence) {
    struct retry *retry = context;
    if (silence >= SILENCE_AFTER_SIGNAL) {
        while_waiting(retry);
    }
    int64_t now = clock_steady();
    int64_t since = retry->failing_since ? retry->failing_since : now - silence;
    bool is_over = must_stop(retry) || now - since >= retry->timeout;
    if (silence < (is_over ? SILENCE_AFTER_SIGNAL : LONGEST_SILENCE)) {
        return false;
    }
    retry->failing_since = since;
    return true;
}

struct wait_policy retry_wait_policy(struct retry *retry) {
    return (struct wait_policy){has_expired, retry};
}

static void recover(struct retry *retry) {
    if (retry->has_warned) {
        notify(retry, "the store is back; carrying on");
    }
    retry->failing_since = retry->delay = 0;
    retry->has_warned = false;
}

bool retry_again(struct retry *retry, bool has_succeeded, struct error *error) {
    if (has_succeeded) {
        recover(retry);
        return false;
    }
    if (error->kind != ERROR_TRANSIENT || !retry_check_signals(retry, error)) {
        return false;
    }
    int64_t now = clock_steady();
    retry->failing_since = retry->failing_since ? retry->failing_since : now;
    int64_t remaining = retry->failing_since + retry->timeout - now;
    if (remaining <= 0) {
        return error_append(error, "; gave up after %s (--timeout)",
                            duration_text(retry->timeout).text);
    }
    if (!retry->has_warned) {
        retry->has_warned = true;
        error_append(error, "; retrying for up to %s", duration_text(retry->timeout).text);
        notify(retry, error->message);
    }
    while_waiting(retry);
    // The jitter keeps many workers from coming back in step.
    int64_t pause = retry->delay + arc4random_uniform((uint32_t)retry->delay / 4 + 1);
    clock_pause(MIN(pause, remaining));
    retry->delay = MIN(MAX(2 * retry->delay, FIRST_DELAY), LONGEST_DELAY);
    return true;
}
