#include "base/patience.h"

#include "base/clock.h"

#define ASK_EVERY_MS 50

bool poll_patiently(struct pollfd *fds, nfds_t count, const struct patience *patience) {
    int64_t start = clock_steady();
    while (poll(fds, count, ASK_EVERY_MS) <= 0) {
        if (patience->has_run_out(patience->context, clock_steady() - start)) {
            return false;
        }
    }
    return true;
}
