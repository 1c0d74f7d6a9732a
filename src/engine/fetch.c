#include "engine/fetch.h"

#include "base/codec.h"
#include "bloom/forgotten.h"
#include "bloom/simplehash.h"
#include "engine/upkeep.h"

#include <sys/param.h>

// Besides the block itself: its command, its bookkeeping, and gaps that are read along.
#define MEMORY_PER_BLOCK 400
// As stored, as mirrored, and as claimed or as sent.
#define MEMORY_PER_ENTRY (LOG_ENTRY_SIZE + 2 * sizeof(struct entry))

static void add_read(const struct step *step, struct buffer *reads, uint32_t part,
                     struct stretch stretch) {
    struct range_read read = {step->shard->index,     part,         (uint32_t)stretch.offset,
                              (uint32_t)stretch.size, stretch.data, false};
    buffer_append(reads, &read, sizeof read);
}

static void read_view(const struct step *step, struct cached_layer *cached, struct buffer *reads) {
    const struct view *view = &cached->view;
    bool is_bitmap = view->layer.part == PART_BITMAP;
    size_t size = is_bitmap ? simplehash_size(step->engine->settings) : layer_size(&view->layer);
    cached->is_loaded = true;
    if (!is_bitmap && view->layer.item_count == 0) {
        return;
    }
    for (struct stretch stretch = {0}; view_next_held(view, &stretch);) {
        add_read(step, reads, view->layer.part,
                 (struct stretch){stretch.offset, MIN(stretch.size, size), stretch.data});
    }
}

// A copy that can be kept is bought once renting blocks has cost as much, so that neither a
// single lookup nor a long slow run pays more than twice what it had to.
static void plan_layer(struct step *step, struct cached_layer *cached, size_t block_count,
                       struct buffer *reads) {
    struct engine *engine = step->engine;
    struct view *view = &cached->view;
    if (cached->is_loaded) {
        return;
    }
    size_t size = layer_size(&view->layer);
    size_t cost = block_count * BLOCK_COMMAND_COST;
    size_t added = view_is_whole(view) ? 0 : size;
    cached->is_kept = view->layer.part != PART_BITMAP && cached->rent + cost >= size &&
                      engine->kept_memory + added <= engine->keep_limit;
    bool is_whole = cached->is_kept || (cost >= size && size <= engine->work_limit &&
                                        engine->working_memory <= engine->work_limit);
    if (!is_whole || view->layer.item_count == 0) {
        view_release(view);
    }
    if (!is_whole) {
        cached->rent += cost;
        engine->working_memory += block_count * (layer_block_size(&view->layer) + MEMORY_PER_BLOCK);
        engine->working_memory += view->layer.block_count / 3;
        return;
    }
    if (cached->is_kept) {
        engine->kept_memory += added;
        step->shard->cache_memory += added;
    } else {
        engine->working_memory += size;
    }
    view_hold_all(view);
    view_mark_clean(view);
    read_view(step, cached, reads);
}

static void plan_log(struct step *step, struct buffer *reads) {
    uint32_t seen = step->shard->cache.mirror.state.count;
    size_t count = step->shard->head.log.count - seen;
    if (count > 0) {
        size_t size = count * LOG_ENTRY_SIZE;
        add_read(step, reads, PART_LOG,
                 (struct stretch){log_size(seen), size, buffer_extend(&step->log_tail, size)});
        step->engine->working_memory += count * MEMORY_PER_ENTRY;
    }
}

static void plan_forgotten(struct step *step, struct buffer *reads) {
    struct cache *cache = &step->shard->cache;
    size_t size = (size_t)step->shard->head.forgotten_count * FORGOTTEN_ITEM_SIZE;
    if (size > 0 && cache->forgotten_checksum == 0) {
        cache->forgotten.size = 0;
        add_read(step, reads, PART_FORGOTTEN,
                 (struct stretch){0, size, buffer_extend(&cache->forgotten, size)});
        step->engine->working_memory += size;
    }
}

static void plan_fold(struct step *step, struct buffer *reads) {
    const struct layer *open = head_open_layer(&step->next);
    size_t settled = head_settled_count(&step->next);
    if (open && settled > 0 && !upkeep_discards_log(step)) {
        struct cached_layer *cached = cache_layer(&step->shard->cache, open->part);
        plan_layer(step, cached, MIN(settled, upkeep_fold_limit(open, true)), reads);
        step->fold_count = MIN(settled, upkeep_fold_limit(open, view_is_whole(&cached->view)));
    }
}

static size_t overlaid_count(const struct step *step) {
    return step->entry_count + step->settling.end - step->settling.first;
}

static void plan_judging(struct step *step, struct buffer *reads) {
    const struct settings *settings = step->engine->settings;
    step->engine->working_memory += step->entry_count * MEMORY_PER_ENTRY;
    if (is_simplehash(step->engine)) {
        step->bitmap.view.layer = simplehash_layer(settings);
        plan_layer(step, &step->bitmap, overlaid_count(step) * settings->seeds.count, reads);
    }
    for (uint32_t i = 0; i < step->next.layer_count; i++) {
        plan_layer(step, cache_layer(&step->shard->cache, step->next.layers[i].part),
                   step->entry_count, reads);
    }
}

void fetch_plan(struct step *step, struct buffer *reads) {
    bool judges = step->entry_count > 0;
    step->needs_log = judges || step->kind == STEP_FOLD;
    step->needs_forgotten = judges || step->settling.end > step->settling.first;
    if (step->needs_log) {
        plan_log(step, reads);
    }
    if (step->needs_forgotten) {
        plan_forgotten(step, reads);
    }
    if (step->kind == STEP_FOLD) {
        plan_fold(step, reads);
    } else if (judges) {
        plan_judging(step, reads);
    }
}

bool fetch_check(struct step *step, uint32_t *bad_part) {
    struct cache *cache = &step->shard->cache;
    const struct head *head = &step->shard->head;
    *bad_part = PART_LOG;
    if (step->needs_log && !mirror_read(&cache->mirror, buffer_span(&step->log_tail), &head->log)) {
        return false;
    }
    buffer_free(&step->log_tail);
    *bad_part = PART_FORGOTTEN;
    if (!step->needs_forgotten || head->forgotten_count == 0) {
        return true;
    }
    if (cache->forgotten_checksum == 0) {
        cache->forgotten_checksum = checksum_of(buffer_span(&cache->forgotten));
    }
    return cache->forgotten_checksum == head->forgotten_checksum;
}

static void want_entries(struct view *view, const struct entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        view_want(view, view_block_of(view, &entries[i]));
    }
}

static void want_folded(const struct step *step, struct view *view) {
    size_t remaining = step->fold_count;
    for (struct log_run run = {0};
         mirror_next_run(&step->shard->cache.mirror, &step->next, &run);) {
        size_t count = run.claim ? 0 : MIN(run.count, remaining);
        want_entries(view, run.entries, count);
        remaining -= count;
    }
}

static void want_bits(struct view *view, const uint32_t *offsets, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        view_want(view, offsets[i] / 8 / GROUP_SIZE);
    }
}

static void want_bitmap(struct step *step) {
    size_t seed_count = step->engine->settings->seeds.count;
    for (size_t i = 0; i < step->entry_count; i++) {
        size_t first = step->entries[i].position * seed_count;
        want_bits(&step->bitmap.view, step->engine->work->bit_offsets, first, first + seed_count);
    }
    want_bits(&step->bitmap.view, (uint32_t *)step->shard->holding.bit_offsets.data,
              step->settling.first * seed_count, step->settling.end * seed_count);
}

static void read_wanted(const struct step *step, struct cached_layer *cached,
                        struct buffer *reads) {
    view_hold_wanted(&cached->view);
    read_view(step, cached, reads);
}

void fetch_plan_blocks(struct step *step, struct buffer *reads) {
    struct cache *cache = &step->shard->cache;
    if (step->fold_count > 0) {
        struct cached_layer *open = cache_layer(cache, head_open_layer(&step->next)->part);
        if (!open->is_loaded) {
            want_folded(step, &open->view);
            read_wanted(step, open, reads);
        }
    }
    if (step->entry_count == 0) {
        return;
    }
    if (is_simplehash(step->engine) && !step->bitmap.is_loaded) {
        want_bitmap(step);
        read_wanted(step, &step->bitmap, reads);
    }
    for (uint32_t i = 0; i < step->next.layer_count; i++) {
        struct cached_layer *cached = cache_layer(cache, step->next.layers[i].part);
        if (!cached->is_loaded && cached->view.layer.item_count > 0) {
            want_entries(&cached->view, step->entries, step->entry_count);
            read_wanted(step, cached, reads);
        }
    }
}

struct view *fetch_view(const struct step *step, const struct layer *layer) {
    struct cached_layer *cached = cache_layer(&step->shard->cache, layer->part);
    return cached->is_loaded ? &cached->view : NULL;
}

void fetch_plan_audit(struct step *step, struct buffer *reads) {
    list_parts(step->engine->settings, &step->shard->head, &step->sizes);
    const struct part_size *sizes = (struct part_size *)step->sizes.data;
    for (size_t i = 0; i < step->sizes.size / sizeof *sizes; i++) {
        add_read(step, reads, sizes[i].part,
                 (struct stretch){sizes[i].size - 1, 1, &step->audited_byte});
    }
}
