// An update goes through the ranges in steps, of as many as memory allows. A step
//
//   1. plans a task for each range that changes: which of its runs merge with the new entries;
//   2. reads those runs, and does the tasks, on two threads;
//   3. commits each shard's new runs with its new head, which deletes the runs that were merged.
//
// The runs are the only copy of their keys, so one that is not as it should be stops the step.
#include "engine/update.h"

#include "base/threads.h"
#include "bloom/sorted_run.h"

#include <inttypes.h>

// Of the tasks of one step: their runs and their keys fit the working area.
#define STEP_ENTRIES 1300000

// Keeps a commit within what hosted servers allow one command.
#define MOST_WRITES 512

// A merge frees as much as it writes, so a full store has room for a small one.
#define MOST_MERGED_IN_FULL_STORE 8192

// A run, or new entries.
struct source {
    struct part part; // of new entries, only their count and epoch
    uint32_t index;   // among the head's parts
    const char *bytes;
    const uint64_t *entries; // after merging, the first of each merge has them all
    bool is_new;
    bool is_merged;
};

struct output {
    struct part part;
    char *bytes; // NULL if it is in the store already
};

struct task {
    uint32_t shard;
    struct range range;
    struct policy policy;
    bool splits;
    bool has_frozen_parts;
    struct buffer sources; // oldest first
    size_t merged_count;   // of the entries of those that merge
    uint64_t *room;        // for so many
    struct buffer outputs; // the parts that take the place of the range's
    const struct source *malformed;
};

struct step {
    struct update *update;
    struct cache *cache;
    int64_t first_epoch; // that is live
    int64_t present_epoch;

    struct buffer tasks;
    size_t merged_count;
    struct next_head nexts[SHARDS_PER_STEP];
    size_t count;
    uint32_t end_shard; // the first that it does not finish
    uint64_t end_key;   // not 0 if it begins that one
};

static struct source *source_at(const struct task *task, size_t index) {
    return (struct source *)task->sources.data + index;
}

static size_t source_count(const struct task *task) {
    return task->sources.size / sizeof(struct source);
}

static struct task *task_at(const struct step *step, size_t index) {
    return (struct task *)step->tasks.data + index;
}

static size_t task_count(const struct step *step) {
    return step->tasks.size / sizeof(struct task);
}

// The end of the sources that have the epoch of this one.
static size_t end_of_epoch(const struct task *task, size_t first) {
    size_t end = first;
    while (end < source_count(task) &&
           source_at(task, end)->part.epoch == source_at(task, first)->part.epoch) {
        end++;
    }
    return end;
}

// Planning

// Only a clock that was wrong, then or now, explains a later one.
static int64_t last_likely_epoch(const struct step *step) {
    return step->present_epoch + 1;
}

// What a wrong clock has dated ahead starts its window now, and stays above all else in its shard.
static struct part corrected(const struct step *step, const struct head *head, uint32_t index) {
    struct part part = head->parts[index];
    if (part.epoch > last_likely_epoch(step)) {
        part.epoch = step->present_epoch;
        for (uint32_t i = 0; i < head->count; i++) {
            part.epoch += head->parts[i].epoch == last_likely_epoch(step) &&
                          part.epoch < last_likely_epoch(step);
        }
    }
    return part;
}

static bool stays_frozen(const struct step *step, const struct part *part) {
    return part->kind <= KIND_TABLE && part->count > 0 && part->epoch >= step->first_epoch;
}

// Those of the lot's entries whose keys are from `first_key` to `last_key`.
static struct lot lot_between(struct lot lot, uint64_t first_key, uint64_t last_key) {
    size_t first = entries_below(lot.entries, lot.count, first_key);
    size_t end =
        last_key == UINT64_MAX ? lot.count : entries_below(lot.entries, lot.count, last_key + 1);
    lot.entries = first < end ? lot.entries + first : NULL;
    lot.count = end - first;
    return lot;
}

static void add_new_source(struct task *task, struct lot lot) {
    if (lot.count == 0) {
        return;
    }
    buffer_extend(&task->sources, sizeof(struct source));
    size_t place = source_count(task) - 1;
    for (; place > 0 && source_at(task, place - 1)->part.epoch > lot.epoch; place--) {
        *source_at(task, place) = *source_at(task, place - 1);
    }
    *source_at(task, place) = (struct source){
        {.count = (uint32_t)lot.count, .epoch = lot.epoch}, .entries = lot.entries, .is_new = true};
}

// Runs are ordered by their epochs. So a removal is dated as late as anything that it must
// outweigh, and a URL that comes back no earlier than any removal.
static void list_sources(const struct step *step, struct task *task, uint64_t first_key) {
    const struct head *head = &step->cache->shards[task->shard].head;
    int64_t latest = INT64_MIN;
    int64_t latest_removal = INT64_MIN;
    for (uint32_t i = 0; i < head->frozen_count; i++) {
        if (stays_frozen(step, &head->parts[i])) {
            task->has_frozen_parts = true;
            latest = MAX(latest, corrected(step, head, i).epoch);
        }
    }
    for (uint32_t i = task->range.begin; i < task->range.end; i++) {
        struct source run = {corrected(step, head, i), .index = i};
        if (run.part.epoch >= step->first_epoch) {
            buffer_append(&task->sources, &run, sizeof run);
            latest = MAX(latest, run.part.epoch);
            latest_removal = run.part.removal_count > 0 ? run.part.epoch : latest_removal;
        }
    }
    uint64_t fold_id = step->update->fold_id;
    for (unsigned i = 0; i < LOT_COUNT && (!fold_id || head->fold_id != fold_id); i++) {
        struct lot lot = changes_lot(&step->update->changes, task->shard, i);
        lot.epoch = i == REMOVAL_LOT    ? latest
                    : lot.was_forgotten ? MAX(lot.epoch, latest_removal)
                                        : lot.epoch;
        if (lot.count > 0 && lot.epoch >= step->first_epoch) {
            add_new_source(task, lot_between(lot, first_key, task->range.last));
        }
    }
}

// The first that merges, among the sources of one epoch. One that has ended becomes a single run.
static size_t first_merged(const struct step *step, const struct task *task, size_t first,
                           size_t end) {
    size_t new_count = 0;
    size_t run_end = end;
    for (; run_end > first && source_at(task, run_end - 1)->is_new; run_end--) {
        new_count += source_at(task, run_end - 1)->part.count;
    }
    bool has_ended = source_at(task, first)->part.epoch < step->present_epoch;
    if (task->splits || (has_ended && end - first > 1 && !step->update->saves_room)) {
        return first;
    }
    const struct part *runs = step->cache->shards[task->shard].head.parts;
    size_t kept =
        first + policy_kept_count(task->policy.ratio, runs + source_at(task, first)->index,
                                  run_end - first, new_count);
    for (size_t i = run_end; step->update->saves_room && i > kept; i--) {
        new_count += source_at(task, i - 1)->part.count;
        kept = new_count > MOST_MERGED_IN_FULL_STORE ? i : kept;
    }
    return kept;
}

static bool may_split(const struct range *range, const struct settings *settings) {
    return range->depth < settings->key_bits - BUCKET_BITS;
}

static struct policy policy_for(const struct step *step, uint32_t shard,
                                const struct range *range) {
    size_t least_limit = step->update->range_entries;
    return policy_of(shard, range, least_limit ? least_limit : RANGE_ENTRIES);
}

// Returns how many parts it deletes and writes, about. Without any, there is nothing to do.
static size_t plan_task(const struct step *step, struct task *task, uint64_t first_key) {
    list_sources(step, task, first_key);
    size_t entry_count = 0;
    size_t run_count = 0;
    for (size_t i = 0; i < source_count(task); i++) {
        entry_count += source_at(task, i)->part.count;
        run_count += !source_at(task, i)->is_new;
    }
    size_t write_count = task->range.end - task->range.begin - run_count;
    if (run_count == source_count(task)) {
        return write_count;
    }
    task->policy = policy_for(step, task->shard, &task->range);
    task->splits = entry_count > task->policy.most_entries && !step->update->saves_room &&
                   may_split(&task->range, step->cache->settings);
    for (size_t first = 0, end; first < source_count(task); first = end) {
        end = end_of_epoch(task, first);
        for (size_t i = first_merged(step, task, first, end); i < end; i++, write_count++) {
            source_at(task, i)->is_merged = true;
            task->merged_count += source_at(task, i)->part.count;
        }
    }
    return write_count;
}

static void add_task(struct step *step, struct task *task) {
    for (size_t i = 0; i < source_count(task); i++) {
        struct source *source = source_at(task, i);
        if (source->is_merged && !source->is_new) {
            source->bytes = cache_want(step->cache, task->shard, source->index, PIECE_WHOLE);
        }
    }
    task->room = cache_borrow(step->cache, task->merged_count * sizeof *task->room);
    step->merged_count += task->merged_count;
    buffer_append(&step->tasks, task, sizeof *task);
}

// False if the step is full before the shard's end. A fold that finds another's commit in a shard
// which it has begun starts there again, since a server may have gone back in time; to write a key
// twice does no harm.
static bool plan_shard(struct step *step, uint32_t shard) {
    const struct update *update = step->update;
    const struct shard *cached = &step->cache->shards[shard];
    bool is_begun =
        update->begun_shard == shard && (!update->fold_id || update->begun_stamp == cached->stamp);
    size_t write_count = 0;
    uint64_t key = is_begun ? update->begun_key : 0;
    do {
        struct task task = {shard, .range = head_range(&cached->head, key)};
        size_t writes = plan_task(step, &task, key);
        bool fits = step->merged_count + task.merged_count <= STEP_ENTRIES &&
                    write_count + writes <= MOST_WRITES;
        if (writes > 0 && !fits && task_count(step) > 0) {
            buffer_free(&task.sources);
            step->end_key = write_count > 0 ? key : 0;
            return false;
        }
        if (writes > 0) {
            add_task(step, &task);
        } else {
            buffer_free(&task.sources);
        }
        write_count += writes;
        key = task.range.last + 1;
    } while (key != 0);
    return true;
}

static bool lacks_changes(const struct update *update, const struct head *head, uint32_t shard) {
    return changes_touch(&update->changes, shard) &&
           (!update->fold_id || head->fold_id != update->fold_id);
}

// Parts can expire while a fold is stuck on a full store, in shards that have their changes.
static bool is_due(const struct step *step, uint32_t shard) {
    const struct head *head = &step->cache->shards[shard].head;
    bool is_due = head->format < FORMAT_VERSION || lacks_changes(step->update, head, shard);
    for (uint32_t i = 0; !is_due && i < head->count; i++) {
        is_due = head->parts[i].epoch < step->first_epoch ||
                 head->parts[i].epoch > last_likely_epoch(step);
    }
    return is_due;
}

static void plan_step(struct step *step) {
    const struct update *update = step->update;
    uint32_t end = MIN(update->end_shard, update->next_shard + SHARDS_PER_STEP);
    for (step->end_shard = update->next_shard; step->end_shard < end; step->end_shard++) {
        if (is_due(step, step->end_shard)) {
            bool is_whole = plan_shard(step, step->end_shard);
            if (is_whole || step->end_key) {
                step->nexts[step->count++] = next_head_of(step->cache, step->end_shard);
            }
            if (!is_whole) {
                return;
            }
        }
    }
}

// Doing a task

// A removal can go only when nothing older is left, since its key may be in any number of runs.
static size_t drop_removals(uint64_t *entries, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        entries[kept] = entries[i];
        kept += !(entries[i] & REMOVAL);
    }
    return kept;
}

// Merges the sources from `first` up to `end` into the first, in the room before *room.
static void merge_sources(struct task *task, size_t first, size_t end, uint64_t **room) {
    struct merged merged = {*room, 0};
    for (size_t i = end; i-- > first && !task->malformed;) {
        struct source *source = source_at(task, i);
        if (source->is_new) {
            merge_entries(&merged, source->entries, source->part.count);
        } else if (!merge_run(&merged, &source->part, source->bytes)) {
            task->malformed = source;
        }
        source->part.count = 0;
    }
    if (first == 0 && !task->has_frozen_parts) {
        merged.count = drop_removals(merged.entries, merged.count);
    }
    source_at(task, first)->entries = *room = merged.entries;
    source_at(task, first)->part.count = (uint32_t)merged.count;
}

// Of the source's merged entries, those in the range.
static struct lot entries_in(const struct source *source, const struct range *range) {
    return lot_between((struct lot){source->entries, .count = source->part.count}, range->first,
                       range->last);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a key has bits
static void write_halves(const struct step *step, struct task *task, const struct range *whole);

// NOLINTNEXTLINE(misc-no-recursion)
static void write_runs(const struct step *step, struct task *task, const struct range *range) {
    const struct settings *settings = step->cache->settings;
    size_t count = 0;
    for (size_t i = 0; task->splits && i < source_count(task); i++) {
        count += entries_in(source_at(task, i), range).count;
    }
    if (count > policy_for(step, task->shard, range).most_entries && may_split(range, settings)) {
        write_halves(step, task, range);
        return;
    }
    for (size_t i = 0; i < source_count(task); i++) {
        const struct source *source = source_at(task, i);
        struct output output = {.part = source->part};
        if (source->is_merged) {
            struct lot lot = entries_in(source, range);
            if (lot.count == 0) {
                continue;
            }
            output.part = (struct part){.key_bits = (uint8_t)settings->key_bits,
                                        .depth = range->depth,
                                        .first = range->first,
                                        .epoch = source->part.epoch};
            output.bytes = sorted_run_encode(&output.part, lot.entries, lot.count);
        }
        buffer_append(&task->outputs, &output, sizeof output);
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void write_halves(const struct step *step, struct task *task, const struct range *whole) {
    uint8_t depth = whole->depth + 1;
    uint64_t last = last_key_of(whole->first, depth);
    write_runs(step, task, &(struct range){whole->first, last, .depth = depth});
    write_runs(step, task, &(struct range){last + 1, whole->last, .depth = depth});
}

static void do_task(void *context, size_t index) {
    const struct step *step = context;
    struct task *task = task_at(step, index);
    uint64_t *room = task->room + task->merged_count;
    for (size_t first = 0, end; first < source_count(task); first = end) {
        end = source_at(task, first)->is_merged ? end_of_epoch(task, first) : first + 1;
        if (source_at(task, first)->is_merged && !task->malformed) {
            merge_sources(task, first, end, &room);
        }
    }
    if (!task->malformed) {
        (task->splits ? write_halves : write_runs)(step, task, &task->range);
    }
}

// Committing

// Takes the outputs of the shard's tasks, of which the first is *next_task.
static void make_head(const struct step *step, struct next_head *next, size_t *next_task) {
    const struct head *head = &step->cache->shards[next->shard].head;
    for (uint32_t i = 0;;) {
        struct task *task = *next_task < task_count(step) ? task_at(step, *next_task) : NULL;
        task = task && task->shard == next->shard ? task : NULL;
        for (; i < (task ? task->range.begin : head->count); i++) {
            if (i >= head->frozen_count || stays_frozen(step, &head->parts[i])) {
                head_add(&next->head, corrected(step, head, i));
            }
        }
        if (!task) {
            break;
        }
        const struct output *outputs = (struct output *)task->outputs.data;
        for (size_t j = 0; j < task->outputs.size / sizeof *outputs; j++) {
            if (outputs[j].bytes) {
                next_head_add_new(next, outputs[j].part, outputs[j].bytes);
            } else {
                head_add(&next->head, outputs[j].part);
            }
        }
        i = task->range.end;
        ++*next_task;
    }
    if (step->update->fold_id && next->shard != step->end_shard) {
        next->head.fold_id = step->update->fold_id;
    }
}

static uint64_t count_seen(const struct head *head) {
    uint64_t count = 0;
    for (uint32_t i = head->frozen_count; i < head->count; i++) {
        count += head->parts[i].count - head->parts[i].removal_count;
    }
    return count;
}

static bool check_rate(const struct cache *cache, const struct next_head *next,
                       struct error *error) {
    uint64_t limit = shard_item_limit(cache->settings, next->head.frozen_count > 0);
    return count_seen(&next->head) <= MAX(limit, count_seen(&cache->shards[next->shard].head)) ||
           fail(error,
                "%s can grow no further: past about %" PRIu64 " URLs it would not keep its error "
                "rate. It still knows every URL; go on with a new filter of a larger --capacity",
                cache->store->description, limit * cache->settings->shard_count);
}

static bool commit_step(struct step *step, struct error *error) {
    struct cache *cache = step->cache;
    threads_share(do_task, step, task_count(step), step->merged_count);
    cache_release(cache);
    bool ok = true;
    for (size_t i = 0, next_task = 0; i < step->count; i++) {
        make_head(step, &step->nexts[i], &next_task);
        ok = ok && (step->update->may_pass_rate || check_rate(cache, &step->nexts[i], error));
    }
    for (size_t i = 0; ok && i < task_count(step); i++) {
        const struct task *task = task_at(step, i);
        ok = !task->malformed ||
             fail_part_damaged(error, cache->settings, task->shard, task->malformed->part.number);
    }
    return ok && cache_commit(cache, step->nexts, step->count, step->update->saves_room, error);
}

// Returns whether all the step's commits are done. Without a fold's id, only the changes themselves
// can tell that a shard has them.
static bool note_progress(struct update *update, const struct step *step) {
    bool are_done = true;
    update->next_shard = step->end_shard;
    for (size_t i = step->count; i-- > 0;) {
        uint32_t shard = step->nexts[i].shard;
        if (!step->nexts[i].is_done) {
            update->next_shard = shard;
            are_done = false;
        } else if (shard == step->end_shard) {
            update->begun_shard = shard;
            update->begun_key = step->end_key;
            update->begun_stamp = step->cache->shards[shard].stamp;
        } else if (!update->fold_id) {
            memset(update->changes.shards[shard].ends, 0, sizeof update->changes.shards->ends);
        }
    }
    return are_done;
}

bool update_step(struct update *update, struct cache *cache, struct error *error) {
    int64_t now = store_now(cache->store);
    struct step step = {update, cache, first_live_epoch(cache->settings, now),
                        .present_epoch = epoch_at(cache->settings, now)};
    plan_step(&step);
    bool ok = cache_load(cache, error);
    bool is_stale = false;
    for (size_t i = 0; i < step.count; i++) {
        is_stale |= cache->shards[step.nexts[i].shard].is_stale;
    }
    ok = ok && (is_stale || commit_step(&step, error));
    cache_release(cache);
    bool is_done = note_progress(update, &step);
    for (size_t i = 0; i < task_count(&step); i++) {
        buffer_free(&task_at(&step, i)->sources);
        buffer_free(&task_at(&step, i)->outputs);
    }
    buffer_free(&step.tasks);
    for (size_t i = 0; i < step.count; i++) {
        next_head_free(&step.nexts[i]);
    }
    if (ok && is_done) {
        update->conflicts = (struct conflicts){0};
    }
    return ok && (is_done || retry_after_conflict(cache->store->retry, &update->conflicts, error));
}

void update_rewind(struct update *update, const struct cache *cache) {
    for (uint32_t shard = update->next_shard; shard-- > 0;) {
        if (lacks_changes(update, &cache->shards[shard].head, shard)) {
            update->next_shard = shard;
        }
    }
}

bool update_run(struct update *update, struct cache *cache, struct error *error) {
    changes_sort(&update->changes);
    bool ok = true;
    while (ok && update->next_shard < update->end_shard) {
        ok =
            observer_check(cache->store->retry->observer, error) &&
            cache_read_heads(cache, update->next_shard,
                             MIN(update->end_shard, update->next_shard + SHARDS_PER_STEP), error) &&
            update_step(update, cache, error);
    }
    changes_free(&update->changes);
    return ok;
}
