// A coprocess answers a program's requests: one reply line on standard output for each line of
// standard input.
#pragma once

#include "run/state.h"

// Works until the input ends, and tells run_fail() what else ends it.
void coprocess_serve(struct run *run);
