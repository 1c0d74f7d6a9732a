#include "run/budget.h"

#include "engine/engine.h"
#include "run/batch.h"

// Libraries, stacks, the reader's base, records on their way, and the allocator's slack.
#define FIXED_MEMORY (18 * MIB)
// Beside other workers: what one read of their records adds before the budget is made anew.
#define SHARED_MEMORY (12 * MIB)

#define FEWEST_LINES 4096
#define FEWEST_READ_AHEAD_LINES 16384
#define MOST_LINES (8U << 20)

// Beside a large batch: for the smallest runs, which each of its portions asks.
#define LEAST_COPY_SIZE (8 * MIB)

struct plan {
    const struct settings *settings;
    const struct engine_demands *engines;
    size_t fixed_memory;
    size_t segment_entries;
};

// All but batches and copies, while this run holds so many claims. Only one engine can be shared.
static size_t base_memory(const struct plan *plan, size_t own_claim_count) {
    const struct engine_demands *engines = plan->engines;
    size_t own_count = MAX(own_claim_count, engines->own_claim_count);
    size_t claim_count = less_by(engines->claim_count, engines->own_claim_count) + own_count;
    claim_count = MIN(claim_count, MAX_OPEN_CLAIMS);
    // A segment is sealed only after the portion that takes it past its limit.
    size_t segment_entries = fold_limit_beside(plan->segment_entries, claim_count) +
                             MIN(own_claim_count, BEST_BATCH_LINES);
    return plan->fixed_memory +
           fold_peak_memory(MAX(segment_entries, engines->segment_entries), claim_count) +
           (engines->count > 1 ? fold_peak_memory(plan->segment_entries, 0) : 0) +
           own_count * (MEMORY_PER_CLAIM + detail_size_of(plan->settings));
}

// A round size, with room for the filter to grow a little.
static size_t size_to_ask_for(size_t needed) {
    size_t size = 512 * MIB;
    while (size < needed + needed / 4 && size <= SIZE_MAX / 2) {
        size *= 2;
    }
    return size;
}

// The batch in hand keeps its memory, so a lookup can have only what that leaves.
static size_t lines_within(size_t room, size_t line_size, size_t held_memory) {
    return MIN(room / (line_size + CLASSIFIER_MEMORY_PER_LINE),
               less_by(room, held_memory) / CLASSIFIER_MEMORY_PER_LINE);
}

// Sets the budget's batches, and returns what they take.
static size_t plan_batches(struct budget *budget, const struct plan *plan,
                           const struct demands *demands, size_t room) {
    size_t work_size = work_line_size(plan->settings);
    size_t line_size = 2 * (work_size + demands->text_size);
    size_t lines = lines_within(less_by(room, plan->engines->filter_size), line_size, 0);
    lines = MIN(lines, lines_within(less_by(room, demands->held_memory), line_size / 2, 0));
    size_t spool_memory = 0;
    budget->reads_ahead = lines >= FEWEST_READ_AHEAD_LINES;
    if (budget->reads_ahead) {
        lines = MIN(lines, BEST_BATCH_LINES);
    } else {
        room = less_by(room, LEAST_COPY_SIZE);
        line_size /= 2;
        lines = lines_within(room, line_size, demands->held_memory);
        budget->spools = demands->can_spool && MIN(lines, demands->most_lines) > BEST_BATCH_LINES;
    }
    if (budget->spools) {
        spool_memory = 2 * SPOOL_PIECE_SIZE;
        line_size = work_size + batch_text_size(BATCH_WITHOUT_TEXT);
        lines = lines_within(less_by(room, spool_memory), line_size,
                             less_by(demands->held_memory, spool_memory));
    }
    // A small change of the budget should not make for a new batch.
    lines -= lines > BEST_BATCH_LINES ? lines % (BEST_BATCH_LINES / 2) : 0;
    size_t detail_size = detail_size_of(plan->settings);
    size_t most_lines = detail_size > 0 ? MOST_DETAIL_BYTES / detail_size : MOST_LINES;
    budget->line_limit = (uint32_t)MIN(MAX(lines, FEWEST_LINES), most_lines);
    lines = MIN(budget->line_limit, demands->most_lines);
    size_t batch_memory = spool_memory + lines * line_size;
    size_t unused_memory = budget->reads_ahead ? batch_memory / 2 : 0;
    return MAX(batch_memory, demands->held_memory + unused_memory) +
           MAX(lines, budget->spools ? budget->line_limit : 0) * CLASSIFIER_MEMORY_PER_LINE;
}

struct budget budget_plan(size_t memory, const struct settings *settings,
                          const struct demands *demands, const struct engine_demands *engines) {
    struct plan plan = {settings, engines,
                        FIXED_MEMORY + (engines->is_shared ? SHARED_MEMORY : 0) + UPDATE_MEMORY +
                            engines->cache_memory + demands->other_memory,
                        MOST_SEGMENT_ENTRIES};
    size_t line_size = work_line_size(settings) + demands->text_size + CLASSIFIER_MEMORY_PER_LINE;
    size_t least_batch = MAX(FEWEST_LINES * line_size, demands->held_memory);
    size_t claim_count = demands->holds_claims ? MOST_HELD_CLAIMS : BEST_BATCH_LINES;
    // Long segments make folds cheaper, but copies and large batches gain more from the memory.
    if (base_memory(&plan, claim_count) + engines->filter_size + BEST_BATCH_LINES * 2 * line_size >
        memory) {
        plan.segment_entries /= 2;
    }
    if (base_memory(&plan, claim_count) + least_batch > memory) {
        plan.segment_entries = FEWEST_SEGMENT_ENTRIES;
    }
    while (base_memory(&plan, claim_count) + least_batch > memory && claim_count > FEWEST_LINES) {
        claim_count -= claim_count / 8;
    }
    size_t base = base_memory(&plan, claim_count);
    struct budget budget = {.claim_limit = (uint32_t)claim_count,
                            .segment_entries = plan.segment_entries};
    size_t room = less_by(memory, base);
    budget.copy_size = less_by(room, plan_batches(&budget, &plan, demands, room));
    if (!budget.reads_ahead && engines->filter_size > budget.copy_size) {
        budget.better_memory = size_to_ask_for(MAX(memory, base + engines->filter_size));
    }
    budget.needed_memory = base + least_batch > memory ? size_to_ask_for(base + least_batch) : 0;
    return budget;
}
