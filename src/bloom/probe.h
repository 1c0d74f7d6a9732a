// Finds and enters URLs in the two kinds of layer.
//
// A Bloom layer's block is groups of eight 64-bit words, and a URL has one bit in every word, so a
// vector unit handles a group in a few instructions.
#pragma once

#include "bloom/layer.h"

// Keeps, in any order, the indexes of those digests that lack a bit. Returns how many are left.
size_t probe_keep_absent(const struct view *view, const struct digest *digests, uint32_t *indexes,
                         size_t count);

void probe_insert(struct view *view, const struct digest *digests, size_t count);

// Makes both use the portable code, which tests hold against the vector code.
void probe_use_vectors(bool allowed);

// A table of the URLs that count as new again, whatever their bits say. Each block is a bucket of
// fingerprints. A change writes one slot, so one that is cut off or repeated does no harm.

#define BUCKET_SLOTS 64
#define BUCKET_SIZE (BUCKET_SLOTS * sizeof(uint64_t))

// On average, in a table that is at its capacity. One bucket in millions then overflows.
#define BUCKET_LOAD 32

// The view must hold the fingerprint's block.
bool forgotten_has(const struct view *table, uint64_t fingerprint);

// False if the bucket is full.
bool forgotten_add(const struct view *table, uint64_t fingerprint);

// False if it was not there. The block is dirty even then: a commit that was cut off may have
// removed it, and only a write gives the table a new revision, by which old copies show.
bool forgotten_remove(const struct view *table, uint64_t fingerprint);

// The view must be whole.
size_t forgotten_count(const struct view *table);
