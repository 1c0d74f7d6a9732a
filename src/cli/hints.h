// Guesses at what a user meant by the input that was named. They choose only messages.
#pragma once

#include "cli/options.h"

void warn_of_misplaced_input(const struct reader_options *input);

// After a run of filter.
void hint_at_standard_input(const struct reader_options *input);
