// Lines on their way from the input to the output, with their digests sorted into shards.
#pragma once

#include "engine/engine.h"
#include "input/reader.h"

// What a batch reserves for each line. Longer lines make for fewer of them.
#define BATCH_TEXT_PER_LINE 80
#define BATCH_MEMORY_PER_LINE (BATCH_TEXT_PER_LINE + 26)

// All zero is a batch with no memory yet.
struct batch {
    struct work work;
    uint32_t line_count;
    const char *text; // the lines, back to back
    uint32_t *ends;   // line i runs from ends[i] to ends[i + 1]
    bool is_borrowed; // one long line, whose text is still the reader's

    uint64_t blank_count;
    uint64_t error_count;
    struct span header;
    double progress;
    bool is_full;
    bool is_last;

    uint32_t line_limit;
    char *arena;
    size_t arena_size;
    char *memory;
    size_t memory_size;
};

// Empties the batch, and sizes it for `line_limit` lines. Spare memory stays, within `max_memory`.
void batch_reset(struct batch *batch, const struct settings *settings, uint32_t line_limit,
                 size_t max_memory);

// Adds records until the batch is full, and returns how many; at least one if it was empty.
size_t batch_add(struct batch *batch, const struct settings *settings, const struct record *records,
                 size_t count);

// Takes the entries of the lines that were judged as seen out of the work.
void batch_keep_new(struct batch *batch, const struct settings *settings);

void batch_free(struct batch *batch);

static inline struct span batch_line(const struct batch *batch, uint32_t line) {
    return (struct span){batch->text + batch->ends[line],
                         batch->ends[line + 1] - batch->ends[line]};
}
