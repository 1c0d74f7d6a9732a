// Finds what a mistaken word was meant to be.
#pragma once

#include "cli/options.h"

// The name of a long option, or NULL if none is close.
const char *suggest_option(struct span typed);

// Fails for a misspelt command, or another program's word for one, and names the right one.
bool check_not_meant_as_command(const char *word, struct error *error);

// Whether the word, which follows the option, looks like the value that it takes only after "=".
bool is_meant_as_value(const struct option_spec *option, bool has_value, const char *word,
                       enum verb verb);
