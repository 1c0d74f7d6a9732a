// Tells the reader's caller of memory before it is taken.
#pragma once

#include <stddef.h>

enum memory_part {
    MEMORY_FOR_RECORDS,
    MEMORY_FOR_FORMAT,
    MEMORY_FOR_UNPACKING,
    MEMORY_FOR_LIBARCHIVE,
    MEMORY_FOR_NAMES,
    MEMORY_PART_COUNT,
};

struct input_memory {
    void (*will_hold)(void *context, size_t bytes); // may be NULL
    void *context;
    size_t parts[MEMORY_PART_COUNT];
};

// Parts never shrink: input that needed the memory once tends to need it again.
void input_memory_raise(struct input_memory *memory, enum memory_part part, size_t bytes);
