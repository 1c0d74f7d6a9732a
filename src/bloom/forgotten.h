// A table of the URLs that count as new again, whatever their bits say. Each block is a bucket of
// fingerprints. A change writes one slot, so one that is cut off or repeated does no harm.
#pragma once

#include "bloom/view.h"

#define BUCKET_SLOTS 64
#define BUCKET_SIZE (BUCKET_SLOTS * sizeof(uint64_t))

// On average, in a table that is at its capacity. One bucket in millions then overflows.
#define BUCKET_LOAD 32

// The view must hold the fingerprint's block.
bool forgotten_has(const struct view *table, uint64_t fingerprint);

// False if the bucket is full.
bool forgotten_add(const struct view *table, uint64_t fingerprint);

// False if it was not there.
bool forgotten_remove(const struct view *table, uint64_t fingerprint);
