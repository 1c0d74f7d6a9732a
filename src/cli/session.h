// What each command works with: the options, the counts, and their filter.
#pragma once

#include "cli/report.h"

enum status {
    STATUS_DONE = 0,
    STATUS_NONE_SELECTED = 1,
    STATUS_FAILED = 2,
    STATUS_BAD_INPUT = 3,
};

struct session {
    struct options options;
    struct counts counts;
    struct observer observer;
    bool has_explained_wait;
    struct retry retry;
    struct redis_client *client; // NULL with --local and --temp
    struct filter filter;
    struct buffer naming;
    enum status status;
};

static inline bool fail_missing(const struct filter *filter, struct error *error) {
    return fail(error, "%s does not exist", filter->store->description);
}
