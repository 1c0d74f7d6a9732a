// How the lower layers reach the user, and learn that the user wants an end.
#pragma once

#include "base/error.h"

struct observer {
    void (*notice)(void *context, const char *message);
    // Called now and then during waits and long work. False ends them with ERROR_INTERRUPTED.
    bool (*may_go_on)(void *context);
    void *context;
};

static inline bool observer_check(const struct observer *observer, struct error *error) {
    return observer->may_go_on(observer->context) ||
           fail_as(error, ERROR_INTERRUPTED, "interrupted");
}
