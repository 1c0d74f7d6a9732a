#include "input/input_memory.h"

#include "input/reader.h"

// The queues between stages, and the buffer of rejects.
#define FIXED_MEMORY (512 * KIB)

void input_memory_raise(struct input_memory *memory, enum memory_part part, size_t bytes) {
    if (bytes <= memory->parts[part]) {
        return;
    }
    memory->parts[part] = bytes;
    size_t total = FIXED_MEMORY;
    for (size_t i = 0; i < MEMORY_PART_COUNT; i++) {
        total += memory->parts[i];
    }
    if (total > READER_BASE_MEMORY && memory->will_hold) {
        memory->will_hold(memory->context, total);
    }
}
