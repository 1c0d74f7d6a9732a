// Answers a program's requests: one reply line on standard output for each line of standard input.
#pragma once

#include "run/worker.h"

// Serves until the input ends. It tells worker_fail() what else ends it.
void coprocess_serve(struct worker *worker);
