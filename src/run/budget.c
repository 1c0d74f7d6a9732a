#include "run/budget.h"

#include "run/line_list.h"
#include "run/reader_thread.h"

#include <sys/param.h>

#define TOTAL_MEMORY (256 * MIB)
#define FIXED_MEMORY (12 * MIB) // libraries, stacks, the reader's base, and the allocator's slack
#define LEAST_FREE_MEMORY (16 * MIB)

#define FEWEST_LINES 16384
#define BEST_LINES 131072 // more would only fall out of the processor's cache
#define MOST_LINES 400000
#define ENGINE_MEMORY_PER_LINE 96 // of a batch that is being claimed

// Setting this many keeps a simplehash commit well under 50 ms.
#define MOST_BIT_OFFSETS 28672

struct budget budget_plan(const struct settings *settings, const struct demands *demands) {
    size_t fixed = FIXED_MEMORY + demands->other_memory;
    size_t free = TOTAL_MEMORY - MIN(fixed, TOTAL_MEMORY - LEAST_FREE_MEMORY);
    // In each batch, and in the engines' list of those to classify again.
    size_t per_line = FEEDER_BATCH_COUNT * BATCH_MEMORY_PER_LINE + line_list_memory(settings, 1);
    size_t lines = (free - MIN(demands->engine_memory, free)) / (per_line + ENGINE_MEMORY_PER_LINE);
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        lines = MOST_BIT_OFFSETS / settings->seeds.count;
    } else if (lines >= FEWEST_LINES) {
        lines = MIN(lines, BEST_LINES);
    } else {
        lines = MIN(free / 2 / per_line, MOST_LINES);
    }
    lines = demands->most_lines ? MIN(lines, demands->most_lines) : lines;
    size_t taken = MAX(lines * per_line, demands->batch_memory);
    return (struct budget){(uint32_t)lines, free - MIN(taken, free)};
}
