// Tests and sets a URL's bits. A block is groups of eight 64-bit words, and a URL has one
// bit in every word, so a vector unit handles a group in a few instructions.
#pragma once

#include "bloom/view.h"

// Keeps, in order, the indexes of those digests that lack a bit. Returns how many are left.
size_t probe_keep_absent(const struct view *view, const struct digest *digests, uint32_t *indexes,
                         size_t count);

void probe_insert(struct view *view, const struct digest *digests, size_t count);

// Makes both use the portable code, which tests hold against the vector code.
void probe_use_vectors(bool allowed);
