// Reads the arguments of --sites and --skip-sites: names with commas between them, or @FILE.
#pragma once

#include "key/site_choice.h"

// Call it for each argument, and then site_choice_seal(). It refuses a list with which the choice
// would take more than `most_memory`.
bool site_list_load(struct site_choice *choice, enum site_list list, const char *argument,
                    size_t most_memory, struct error *error);
