// How long to wait for a silent peer is the caller's policy; those who wait only ask.
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

struct wait_policy {
    bool (*has_expired)(void *context, int64_t silence);
    void *context;
};

// Waits until one of the descriptors is ready. False if the wait expires first.
bool poll_with_policy(struct pollfd *fds, nfds_t count, const struct wait_policy *policy);
