// For tests that use a store with no user to tell.
#pragma once

#include "base/clock.h"
#include "store/store.h"

static inline void ignore_notice(void *context, const char *message) {
    (void)context;
    (void)message;
}

static inline bool always_go_on(void *context) {
    (void)context;
    return true;
}

static const struct observer quiet_observer = {ignore_notice, always_go_on, NULL};

static inline struct retry quiet_retry(int64_t timeout) {
    return (struct retry){.timeout = timeout, .observer = &quiet_observer};
}
