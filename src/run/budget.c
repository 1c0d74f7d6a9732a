#include "run/budget.h"

#include "run/feeder.h"

#include <sys/param.h>

#define TOTAL_MEMORY (256 * MIB)
#define FIXED_MEMORY (12 * MIB) // libraries, stacks, the reader's base, and the allocator's slack
#define MEMORY_PER_SHARD (4 * KIB)

// Both batches, and the claims on them.
#define MEMORY_PER_LINE (FEEDER_BATCH_COUNT * (BATCH_MEMORY_PER_LINE + sizeof(struct entry)))

#define FEWEST_LINES 32768
#define BEST_LINES 131072 // more would only fall out of the processor's cache
#define MOST_LINES 400000

#define LEAST_WORK_MEMORY (3 * MIB)
#define MOST_WORK_MEMORY (36 * MIB)

// One shard's single blocks have to fit the work memory, however many layers it has.
#define MEMORY_PER_PROBE 1000

// Setting this many keeps a simplehash commit well under 50 ms.
#define MOST_BIT_OFFSETS 28672

struct budget budget_plan(const struct demands *demands) {
    const struct settings *settings = demands->settings;
    size_t fixed = FIXED_MEMORY + settings->shard_count * MEMORY_PER_SHARD + demands->input_memory;
    size_t free = TOTAL_MEMORY - MIN(fixed, TOTAL_MEMORY - 16 * MIB);

    uint64_t whole = demands->layer_size + demands->layer_size / 128;
    bool fits = whole + FEWEST_LINES * MEMORY_PER_LINE + 2 * LEAST_WORK_MEMORY <= free;
    size_t spare = fits ? free - whole : free;
    size_t work = MIN(MAX(spare / 7, LEAST_WORK_MEMORY), MOST_WORK_MEMORY);
    size_t lines =
        MIN((spare - 2 * work) * 7 / 8 / MEMORY_PER_LINE, fits ? BEST_LINES : MOST_LINES);
    if (!fits) {
        size_t probes = work / MEMORY_PER_PROBE * settings->shard_count;
        lines = MIN(lines, probes / MAX(demands->most_layers, 1));
    }
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        lines = MOST_BIT_OFFSETS / settings->seeds.count;
    }
    // A wave can pass its limit by one shard's worth.
    size_t taken = MAX(lines * MEMORY_PER_LINE, demands->batch_memory) + 2 * work;
    return (struct budget){(uint32_t)lines, free - MIN(taken, free), work};
}
