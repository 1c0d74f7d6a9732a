// A sorted run is the set bits of a huge, nearly empty bitmap, in Elias-Fano code. Its bytes are
//
//     directory   for each page, and once more at the end: the entries before it (4 bytes)
//     pages       a check (2 bytes); 128 buckets, each a 0 and then a 1 for each of its entries;
//                 the entries' remaining bits; zeros
//
// Below the bits of its range, a key is a page, a bucket and those remaining bits. There are so
// many pages that each has 64 to 128 entries on average, but one can have any number. The count of
// entries gives the whole shape, and two numbers of the directory give a page's place.
//
// No bytes, however wrong, make these functions read past PART_PADDING.
#pragma once

#include "bloom/part.h"

#define BUCKET_BITS 7
#define MAX_RUN_COUNT ((uint32_t)1 << 22)

// From the range, the counts and the key bits.
uint32_t sorted_run_size(const struct part *run);

// Sets the run's counts, size, salt and checksum, and returns its bytes, which are from
// pages_allocate(size + PART_PADDING). The entries rise, lie in its range, and are not none.
char *sorted_run_encode(struct part *run, const uint64_t *entries, size_t count);

// Whether the directory is in order. The functions that take all of a run's bytes rely on that.
bool sorted_run_is_sound(const struct part *run, const char *bytes);

// Sorted entries at the end of an array. Merging older ones into them uses the room before them,
// and where both have a key, the newer entry stays.
struct merged {
    uint64_t *entries;
    size_t count;
};

void merge_entries(struct merged *merged, const uint64_t *older, size_t count);

// False unless the run has just the entries that it should have, in order.
bool merge_run(struct merged *merged, const struct part *run, const char *bytes);

// The number of entries whose keys are below `key`.
size_t entries_below(const uint64_t *entries, size_t count, uint64_t key);

// Answers those probes, all in its range, that it has an entry for.
void sorted_run_probe(const struct part *run, const char *bytes, struct probe *probes, size_t count,
                      enum presence if_seen);

// Makes that use the portable code, which tests hold against the other.
void sorted_run_use_extensions(bool allowed);

// The same, a page at a time.

#define DIRECTORY_ITEM_SIZE sizeof(uint32_t)

struct page {
    uint32_t number;
    uint32_t offset;
    uint32_t size;
    uint32_t count;
    const char *bytes;
};

uint32_t sorted_run_directory_size(const struct part *run);
uint32_t sorted_run_page_of(const struct part *run, uint64_t fingerprint);

// Sets all but the bytes, from the page's item in the directory and the next. False if they are
// wrong.
bool page_locate(const struct part *run, uint32_t number, const char *items, struct page *page);

bool page_is_intact(const struct part *run, const struct page *page);
void page_probe(const struct part *run, const struct page *page, struct probe *probe,
                enum presence if_seen);
