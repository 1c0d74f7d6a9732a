// Finds what a mistaken word was meant to be. The suggestions are NULL if nothing is close.
#pragma once

#include "cli/options.h"

// The name of a long option.
const char *suggest_option(struct span typed);

// For a misspelt command, or another program's word for it. What looks like a file gets none.
const char *suggest_command(const char *typed);

// Whether the word, which follows the option, looks like the value that it takes only after "=".
bool is_meant_as_value(const struct option_spec *option, bool has_value, const char *word,
                       enum verb verb);
