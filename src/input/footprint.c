#include "input/footprint.h"

#include "input/reader.h"

// The queues between stages, zlib's state, header rows and the buffer of rejects.
#define FIXED_MEMORY (900 * KIB)

void footprint_raise(struct footprint *footprint, enum footprint_part part, size_t bytes) {
    if (bytes <= footprint->parts[part]) {
        return;
    }
    footprint->parts[part] = bytes;
    size_t total = FIXED_MEMORY;
    for (size_t i = 0; i < FOOTPRINT_PART_COUNT; i++) {
        total += footprint->parts[i];
    }
    if (total > READER_BASE_MEMORY && footprint->will_hold) {
        footprint->will_hold(footprint->context, total);
    }
}
