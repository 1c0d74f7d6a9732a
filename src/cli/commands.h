// The commands, and the session that each works with: the options, the counts, and their filter.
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
    struct buffer drop_command;
    enum status status;
};

// Runs the command that the options name. It may set the session's status, if it does not fail.
bool command_run(struct session *session, struct error *error);
bool command_stream(struct session *session, struct error *error); // any that reads lines

bool fail_missing(const struct filter *filter, struct error *error);

// Replaces the file of --stats-file in one step. A device, a pipe, and a file that is standard
// output or error are written to instead. One that the run has another use for is left alone.
bool write_stats_file(const struct session *session, struct error *error);
