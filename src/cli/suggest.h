// Finds the word that a mistyped one was meant to be.
#pragma once

#include "base/span.h"

struct suggestion {
    struct span typed;
    const char *best; // NULL while none is close
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);
