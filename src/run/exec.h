// --exec: a sink that runs a command for each new line, and settles the line if that succeeds.
#pragma once

#include "run/schedule.h"
#include "run/sink.h"

// With a schedule, each line is delivered in its turn, and the sink notes its start and end there.
struct sink *exec_sink_open(struct run *run, struct schedule *schedule);

// Whether the URL's command has failed in this run, which then takes it for a duplicate.
bool exec_has_failed(const struct sink *sink, const struct digest *digest);
