// Lines on their way from the input to the output: their text, and their work for the engine.
#pragma once

#include "engine/work.h"
#include "input/reader.h"

// What a batch reserves for each line, without origins. Longer lines make for fewer of them.
#define BATCH_TEXT_PER_LINE 80
#define BATCH_MEMORY_PER_LINE (BATCH_TEXT_PER_LINE + sizeof(struct digest) + sizeof(uint32_t) + 1)

struct batch_shape {
    const struct settings *settings;
    uint32_t line_limit;
    size_t max_memory; // that a batch may keep from an earlier, larger use
    bool has_origins;
};

// All zero is a batch with no memory yet.
struct batch {
    struct work work;
    const char *text;       // the lines, back to back
    uint32_t *ends;         // line i runs from ends[i] to ends[i + 1]
    struct origin *origins; // or NULL
    bool is_borrowed;       // one long line, whose text is still the reader's

    uint64_t blank_count;
    uint64_t error_count;
    struct span header;
    double progress;
    bool is_full;
    bool is_last;

    struct batch_shape shape;
    char *arena;       // texts fill it from the start, and the origins' URLs from the end
    size_t arena_size; // up to those URLs
    char *memory;
    size_t memory_size;
};

// Empties the batch. It touches no memory unless the shape needs more, or much less.
void batch_reset(struct batch *batch, const struct batch_shape *shape);

// Adds the chunk's records from `first` on until the batch is full, and returns the first that it
// did not take. An empty batch takes at least one.
size_t batch_add(struct batch *batch, const struct chunk *chunk, size_t first);

void batch_free(struct batch *batch);

static inline struct span batch_line(const struct batch *batch, uint32_t line) {
    return (struct span){batch->text + batch->ends[line],
                         batch->ends[line + 1] - batch->ends[line]};
}

static inline struct work batch_slice(const struct batch *batch, uint32_t first, uint32_t end) {
    return work_slice(&batch->work, batch->shape.settings, first, end);
}

// The first line from `line` on that is selected, or `end`. VERDICT_SEEN selects all but the new.
static inline uint32_t next_selected(const struct work *work, enum verdict selected, uint32_t line,
                                     uint32_t end) {
    if (selected == VERDICT_NEW) {
        const uint8_t *found = memchr(work->verdicts + line, VERDICT_NEW, end - line);
        return found ? (uint32_t)(found - work->verdicts) : end;
    }
    while (line < end && work->verdicts[line] == VERDICT_NEW) {
        line++;
    }
    return line;
}
