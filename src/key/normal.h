// The normal form of a URL, which is part of the stored format. For every set of rules and any
// text, normalizing twice gives what normalizing once does.
#pragma once

#include "key/normal_rules.h"

// The most by which a normal form is longer than its URL: the "/" of an empty path.
#define NORMAL_MAX_GROWTH 1

// Set the rules and leave the rest zero.
struct normalizer {
    uint32_t rules;
    const char *ignored_params; // names, sorted, with '&' between them; NULL or empty for none
    struct buffer form;
    struct buffer query; // with its escapes in normal form
    struct buffer query_scratch;
};

// Gives the text itself if it is not a URL or is plainly normal. Any other result lasts until the
// next call, and must not be that call's argument.
struct span normalize(struct normalizer *normalizer, struct span text);

// Whether normalize() can change any text: there is a rule, or a parameter to ignore.
static inline bool normalizer_is_active(const struct normalizer *normalizer) {
    return normalizer->rules || (normalizer->ignored_params && normalizer->ignored_params[0]);
}

// The longest normal form of a text of this size. It is one byte more at most, under any rules.
size_t normal_size_limit(const struct normalizer *normalizer, size_t text_size);

// The most memory that a normalizer takes for texts of up to this size.
size_t normalizer_memory(size_t text_size);

void normalizer_free(struct normalizer *normalizer);
