// From the command line and the environment to options that make sense together.
#pragma once

#include "cli/options.h"

// `arguments` lacks the program's name, and ends in NULL. Free the options after a failure too.
bool options_parse(char *const *arguments, struct options *options, struct error *error);
void options_free(struct options *options);

// NULL if it is unset or empty.
const char *environment_value(const char *name);
