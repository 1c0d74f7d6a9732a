// How much memory xz data will ask for. libarchive neither tells nor limits it.
#pragma once

#include "base/span.h"

#include <stdint.h>

// The header of a stream, and the longest header of its first block.
#define XZ_LONGEST_HEADERS (12 + 1024)

// The largest dictionary that a stream which starts in these bytes names in its first block, or 0.
uint64_t xz_dictionary_size(struct span bytes);
