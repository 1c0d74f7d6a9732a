// The one error convention: a function that can fail returns false (or NULL) and fills the
// caller's struct error. Only src/cli shows the message, and it escapes control characters.
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum error_kind {
    ERROR_FATAL,       // trying again will not help
    ERROR_TRANSIENT,   // the store may recover; a write may or may not have happened
    ERROR_NO_ROOM,     // the store is out of memory or disk; the filter is whole
    ERROR_DAMAGED,     // part of the filter is missing or malformed
    ERROR_INTERRUPTED, // a signal asked for an end
};

struct error {
    enum error_kind kind;
    char message[1024];
};

// Each returns false, so that `return fail(...)` reports and leaves in one step.
bool fail_as(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
#define fail(error, ...) fail_as(error, ERROR_FATAL, __VA_ARGS__)

// Appends ": " and the text of errno. A full disk is ERROR_NO_ROOM.
bool fail_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);

// Adds to the end of the message, and keeps the kind.
bool error_append(struct error *error, const char *format, ...) PRINTF_LIKE(2);

// How the lower layers reach the user, and learn that the user wants an end.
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
