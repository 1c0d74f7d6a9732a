// The commands. Those that read lines are in stream.h.
#pragma once

#include "cli/session.h"

// Runs the command that the options name. It may set the session's status, if it does not fail.
bool command_run(struct session *session, struct error *error);
