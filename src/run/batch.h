// Lines on their way from the input to a sink: their text, and their work for the engine.
#pragma once

#include "engine/work.h"
#include "input/reader.h"

// What a batch keeps of a line, beside its work.
enum batch_content {
    BATCH_WITHOUT_TEXT,
    BATCH_WITH_TEXT,
    BATCH_WITH_ORIGINS, // as well
};

// The bytes that it reserves for that. Longer lines make for fewer of them.
size_t batch_text_size(enum batch_content content);

// A batch that is too large to hold its text writes that to a scratch file, a piece at a time.
#define SPOOL_PIECE_SIZE (4 * MIB)

struct batch_shape {
    const struct settings *settings;
    enum batch_content content;
    uint32_t line_limit;
    uint32_t most_lines; // for which it may keep the memory of an earlier use
    int spool_fd;        // or 0
};

// All zero is a batch with no memory yet.
struct batch {
    struct work work;
    const char *text; // the lines, back to back, but for so many bytes:
    uint32_t spooled_size;
    uint32_t *ends;         // line i runs from ends[i] to ends[i + 1]
    struct origin *origins; // or NULL
    bool is_borrowed;       // one long line, whose text is still the reader's

    uint64_t blank_count;
    uint64_t skipped_count;
    uint64_t error_count;
    struct span header;
    double progress;
    size_t input_memory; // a batch ends as soon as this rises, so that room can be made in time
    bool is_full;
    bool is_last;
    const struct error *failure; // that has made it the last; or NULL

    struct batch_shape shape;
    char *memory; // for the origins, the ends and the arena
    size_t memory_size;
    char *arena;       // texts fill it from the start, and the origins' URLs from the end
    size_t arena_size; // up to those URLs
};

// Empties the batch. It touches no memory unless the shape needs more, or allows less.
void batch_reset(struct batch *batch, const struct batch_shape *shape);

// Adds the chunk's records from `first` on until the batch is full, and returns the first that it
// did not take. An empty batch takes at least one.
size_t batch_add(struct batch *batch, const struct chunk *chunk, size_t first);

// The bytes that it holds.
size_t batch_memory(const struct batch *batch);

// Makes `portion` the batch, but with the text of the line `first` at hand, and that of as many
// more as fit. *end is lowered to the end of those. It is valid until the next call.
bool batch_load_text(const struct batch *batch, uint32_t first, uint32_t *end,
                     struct batch *portion, struct error *error);

void batch_free(struct batch *batch);

static inline struct span batch_line(const struct batch *batch, uint32_t line) {
    return (struct span){batch->text + (batch->ends[line] - batch->spooled_size),
                         batch->ends[line + 1] - batch->ends[line]};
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
