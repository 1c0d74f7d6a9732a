#include "run/budget.h"

#include "engine/engine.h"

#define FIXED_MEMORY (14 * MIB) // libraries, stacks, the reader's base, and the allocator's slack

// What is left to work with, even if the input takes nearly all.
#define LEAST_ENGINE_MEMORY (16 * MIB)
#define LEAST_SPARE_MEMORY (2 * MIB)

#define FEWEST_READ_AHEAD_LINES 16384
#define BEST_LINES 131072 // more would only fall out of the processor's cache
#define MOST_WRITTEN_LINES (MAX_OPEN_CLAIMS / 2)
#define MOST_LINES (4 * MOST_WRITTEN_LINES)
#define MOST_SHARED_LINES 262144 // every worker must have room to carry them past a seal

// A batch's new lines lengthen the journal before a fold or an absorbing shortens it again.
#define JOURNAL_MEMORY_PER_LINE 28

// A round size, with room for the filter to grow a little.
static size_t size_to_ask_for(size_t needed) {
    size_t size = 512 * MIB;
    while (size < needed + needed / 4 && size <= SIZE_MAX / 2) {
        size *= 2;
    }
    return size;
}

struct budget budget_plan(size_t memory, const struct settings *settings,
                          const struct demands *demands) {
    size_t taken = FIXED_MEMORY + demands->other_memory;
    size_t room = MAX(less_by(memory, taken), LEAST_ENGINE_MEMORY + LEAST_SPARE_MEMORY);
    size_t carried = demands->other_claims + (demands->is_shared ? MOST_SHARED_LINES : 0);
    size_t journal = engine_most_journal_memory(room) + carried * MEMORY_PER_CARRIED_CLAIM;
    size_t spare = MAX(less_by(room, journal), LEAST_SPARE_MEMORY);

    size_t detail_size = detail_size_of(settings);
    size_t claim_size = MEMORY_PER_CLAIM + MEMORY_PER_CARRIED_CLAIM + detail_size;
    struct budget budget = {.reads_ahead = true};
    if (demands->holds_claims) {
        budget.claim_limit = (uint32_t)MIN(spare / 4 * 3 / claim_size, MOST_HELD_CLAIMS);
        spare -= budget.claim_limit * claim_size;
    } else if (demands->task != TASK_CLAIM) {
        claim_size = 0;
    }

    size_t batch_size = work_line_size(settings) + demands->text_size; // for a line, as are these
    size_t own_size = 2 * batch_size + CLASSIFIER_MEMORY_PER_LINE;
    size_t lines =
        less_by(room, demands->engine_memory) / (own_size + claim_size + JOURNAL_MEMORY_PER_LINE);
    if (detail_size > 0) {
        lines = MOST_DETAIL_BYTES / detail_size; // nothing is kept, and this is stored at once
    } else if (lines >= FEWEST_READ_AHEAD_LINES) {
        lines = MIN(lines, BEST_LINES);
    } else {
        lines = demands->is_shared ? MOST_SHARED_LINES : MOST_WRITTEN_LINES;
        lines = demands->task == TASK_LOOK ? MOST_LINES : lines;
        own_size -= batch_size;
        budget.reads_ahead = false;
        budget.better_memory = size_to_ask_for(MAX(memory, taken + demands->engine_memory));
    }
    lines = MIN(lines, spare / (own_size + claim_size));
    if (demands->most_lines > 0) {
        lines = MIN(lines, demands->most_lines);
    }
    budget.line_limit = (uint32_t)lines;
    budget.engine_limit =
        less_by(room, lines * own_size + less_by(demands->held_lines, lines) * batch_size);
    return budget;
}
