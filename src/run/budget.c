#include "run/budget.h"

#include "run/feeder.h"

#include <sys/param.h>

#define TOTAL_MEMORY (256 * MIB)
#define FIXED_MEMORY (10 * MIB) // libraries, stacks, the reader's base, and the allocator's slack
#define MEMORY_PER_SHARD (4 * KIB)

// Both batches, and the claims on them.
#define MEMORY_PER_LINE (FEEDER_BATCH_COUNT * (BATCH_MEMORY_PER_LINE + sizeof(struct entry)))

// What a line's entry takes while it is being committed, and in the cached log afterwards.
#define WORK_PER_LINE 48
#define KEPT_PER_LINE sizeof(struct entry)

#define FEWEST_LINES 32768
#define BEST_LINES 131072 // more would only fall out of the processor's cache
#define MOST_LINES 400000

#define MOST_WORK_MEMORY (36 * MIB)

// One shard's single blocks have to fit the work memory, however many layers it has.
#define MEMORY_PER_PROBE 1000

// Setting this many keeps a simplehash commit well under 50 ms.
#define MOST_BIT_OFFSETS 28672

struct shares {
    size_t lines;
    size_t work_limit;
    size_t work_peak;
};

// With every layer kept, a wave holds little but its own lines.
static struct shares share_around_filter(size_t spare) {
    size_t lines = MIN(spare / (MEMORY_PER_LINE + WORK_PER_LINE + KEPT_PER_LINE), BEST_LINES);
    size_t unused = spare - lines * (MEMORY_PER_LINE + WORK_PER_LINE + KEPT_PER_LINE);
    size_t work = MIN(lines * WORK_PER_LINE + unused / 4, MOST_WORK_MEMORY);
    return (struct shares){lines, work, work + MIN(work, unused / 4)};
}

// A wave can pass its limit by one shard's worth of layers.
static struct shares share_without_filter(size_t spare, const struct demands *demands) {
    size_t work = MIN(spare / 7, MOST_WORK_MEMORY);
    size_t lines = MIN(spare / 2 / MEMORY_PER_LINE, MOST_LINES);
    size_t probes = work / MEMORY_PER_PROBE * demands->settings->shard_count;
    return (struct shares){MIN(lines, probes / MAX(demands->most_layers, 1)), work, 2 * work};
}

struct budget budget_plan(const struct demands *demands) {
    const struct settings *settings = demands->settings;
    size_t fixed = FIXED_MEMORY + settings->shard_count * MEMORY_PER_SHARD + demands->input_memory;
    size_t free = TOTAL_MEMORY - MIN(fixed, TOTAL_MEMORY - 16 * MIB);
    uint64_t whole = demands->layer_size + demands->layer_size / 512; // with its dirty marks
    bool fits = whole + FEWEST_LINES * (MEMORY_PER_LINE + WORK_PER_LINE + KEPT_PER_LINE) <= free;
    struct shares shares =
        fits ? share_around_filter(free - whole) : share_without_filter(free, demands);
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        shares.lines = MOST_BIT_OFFSETS / settings->seeds.count;
    }
    size_t taken = MAX(shares.lines * MEMORY_PER_LINE, demands->batch_memory) + shares.work_peak;
    return (struct budget){(uint32_t)shares.lines, free - MIN(taken, free), shares.work_limit};
}
