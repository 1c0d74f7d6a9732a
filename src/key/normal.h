// The normal form of a URL, which is part of the stored format. For every set of rules and any
// text, normalizing twice gives what normalizing once does. The parts of the work are in normal/.
#pragma once

#include "key/normal_rules.h"

// Set the first two fields and leave the rest zero.
struct normalizer {
    uint32_t rules;
    const char *ignored_params; // as ignored_params_add() makes it; NULL or empty for none
    struct buffer form;
    struct buffer tail; // path, query and fragment, between two steps
    struct buffer query_scratch;
};

// Gives the text itself if it is not a URL or is plainly normal. Any other result lasts until the
// next call, and must not be that call's argument.
struct span normalize(struct normalizer *normalizer, struct span text);

// The longest normal form of a text of this size. It is one byte more at most, under any rules.
size_t normal_size_limit(const struct normalizer *normalizer, size_t text_size);

// The most memory that a normalizer takes for texts of up to this size.
size_t normalizer_memory(size_t text_size);

void normalizer_free(struct normalizer *normalizer);
