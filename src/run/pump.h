// The main loop: takes a batch, classifies its lines, and hands them to the sink. It claims no more
// lines than the sink, and the quota of --max-count, have room for.
#pragma once

#include "run/state.h"

// Works until the input ends, and tells run_fail() what else ends it.
void pump_input(struct run *run);
