#include "base/wait_policy.h"

#include "base/clock.h"

#define ASK_EVERY_MS 50

bool poll_with_policy(struct pollfd *fds, nfds_t count, const struct wait_policy *policy) {
    int64_t start = clock_steady();
    while (poll(fds, count, ASK_EVERY_MS) <= 0) {
        if (policy->has_expired(policy->context, clock_steady() - start)) {
            return false;
        }
    }
    return true;
}
