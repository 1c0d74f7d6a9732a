// A set of lines, by the 64-bit fingerprints of their digests. All zero is an empty one.
#pragma once

#include "bloom/layer.h"

struct digest_set {
    uint64_t *slots; // 0 is a free one
    size_t slot_count;
    size_t count;
};

// The most memory that a set of up to `count` takes, also while it grows. For powers of two.
#define DIGEST_SET_MEMORY(count) (3 * sizeof(uint64_t) * (count))

bool digest_set_has(const struct digest_set *set, struct digest digest);
void digest_set_add(struct digest_set *set, struct digest digest);

// False if it was not there.
bool digest_set_remove(struct digest_set *set, struct digest digest);

void digest_set_free(struct digest_set *set);
