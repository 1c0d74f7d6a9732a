// How long to wait for a silent peer is the caller's policy; those who wait only ask.
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

struct patience {
    bool (*has_run_out)(void *context, int64_t silence);
    void *context;
};

// Waits until one of the descriptors is ready. False when patience runs out first.
bool poll_patiently(struct pollfd *fds, nfds_t count, const struct patience *patience);
