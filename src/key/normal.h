// The normal form of a URL, under the rules of --normalize and the names of --ignore-param. For
// every set of rules and any text, normalizing twice gives what normalizing once does.
#pragma once

#include "key/rules.h"

// Set the first two fields and leave the rest zero.
struct normalizer {
    uint32_t rules;
    const char *ignored_params; // as ignored_params_add() makes it; NULL or empty for none
    struct buffer form;
    struct buffer tail; // path, query and fragment, between two steps
    struct buffer query_scratch;
};

static inline bool normalizer_ignores_params(const struct normalizer *normalizer) {
    return normalizer->ignored_params && normalizer->ignored_params[0];
}

// Whether it may change any URL.
static inline bool normalizer_is_on(const struct normalizer *normalizer) {
    return normalizer->rules != 0 || normalizer_ignores_params(normalizer);
}

// Gives the text itself if it is not a URL or is plainly normal. Any other result is one byte
// longer at most, lasts until the next call, and must not be that call's argument.
struct span normalize(struct normalizer *normalizer, struct span text);

// The most memory that it takes for texts of up to this size.
size_t normalizer_memory(const struct normalizer *normalizer, size_t text_size);

void normalizer_free(struct normalizer *normalizer);
