// The commands that read lines: filter, contains, explain, insert and forget. Each is a run
// (run.h).
#pragma once

#include "cli/session.h"

bool command_stream(struct session *session, struct error *error);
