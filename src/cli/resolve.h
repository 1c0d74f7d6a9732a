// What a command line means as a whole: which options go together, the store, the operands.
#pragma once

#include "cli/options.h"

// Sets, with a bit for each row of option_specs.
struct given_options {
    uint64_t at_all;
    uint64_t replaced; // given again, with another value that wins
};

// Refuses what does not go together. Then fills in the store from the environment, the inputs
// from the operands, and the warnings.
bool options_resolve(struct options *options, const struct given_options *given,
                     struct error *error);
