// What every command works with: the options, the report, and the filter that they name.
#pragma once

#include "cli/report.h"
#include "redis/client.h"
#include "store/retry.h"

enum status {
    STATUS_DONE = 0,
    STATUS_NONE_SELECTED = 1,
    STATUS_FAILED = 2,
    STATUS_BAD_INPUT = 3,
};

struct session {
    struct options options;
    struct report report;
    struct observer observer;
    bool has_explained_wait;
    struct retry retry;
    struct redis_address address;
    struct endpoint_name place;
    struct redis_client *client; // NULL with --local and --temp
    struct filter filter;
    struct buffer drop_command;
    enum status status; // if the command does not fail
};

// Sets up the store, without touching it yet.
bool session_begin(struct session *session, struct error *error);
void session_end(struct session *session);

// Opens the filter, and fails if it does not exist.
bool session_open_existing(struct session *session, enum access access, struct error *error);

bool fail_missing(const struct filter *filter, struct error *error);

// Shows a command's failure, with advice where there is some.
void session_report_failure(struct session *session, struct error *error);
