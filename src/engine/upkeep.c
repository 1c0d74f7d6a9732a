#include "engine/upkeep.h"

#include "base/codec.h"
#include "bloom/probe.h"
#include "bloom/sizing.h"

#include <sys/param.h>

// Keeps a commit of single blocks under the request limit, and its script well under 50 ms.
#define MAX_PATCHED_BLOCKS 12000

#define SHORT_LOG_COUNT 256
#define BATCHES_PER_LOG 8
#define MAX_VOID_CLAIMS 16

// A run's first batches are small, and do not yet show whether it will keep a copy of the layers.
#define STARTING_OPERATIONS 8

struct waste {
    size_t claim_count;
    size_t entry_count;
};

static struct waste void_claims(const struct head *head) {
    struct waste waste = {0};
    for (uint32_t i = 0; i < head->claim_count; i++) {
        if (claim_is_void(&head->claims[i])) {
            waste.claim_count++;
            waste.entry_count += head->claims[i].count;
        }
    }
    return waste;
}

// A fold would cost the others their copies, and the last of them will tidy up.
static bool is_in_use(const struct head *head, int64_t now) {
    for (uint32_t i = 0; i < head->claim_count; i++) {
        if (head->claims[i].expires > now) {
            return true;
        }
    }
    return false;
}

bool upkeep_is_untidy(const struct engine *engine, const struct head *head) {
    if (head->layer_count == 0 && engine->is_provisioning) {
        return true;
    }
    if (!engine->is_frugal && is_in_use(head, store_now(engine))) {
        return false;
    }
    return head_settled_count(head) > 0 || void_claims(head).claim_count > 0 ||
           (head->layer_count > 0 &&
            epoch_has_expired(engine->settings, head->layers[0].epoch, store_now(engine)));
}

void upkeep_drop_expired(struct step *step) {
    struct head *next = &step->next;
    while (next->layer_count > 0 &&
           epoch_has_expired(step->engine->settings, next->layers[0].epoch, step->now)) {
        step_write(step, (struct write){.kind = WRITE_DELETE, .part = next->layers[0].part});
        head_remove_layer(next, 0);
    }
}

bool upkeep_discards_log(const struct step *step) {
    return is_simplehash(step->engine) ||
           epoch_has_expired(step->engine->settings, step->next.log_epoch, step->now);
}

size_t upkeep_fold_limit(const struct layer *open, bool is_whole) {
    size_t room = open->capacity - open->item_count;
    return is_whole && layer_size(open) <= MAX_TRANSFER_SIZE ? room : MIN(room, MAX_PATCHED_BLOCKS);
}

// A long log makes folds rare, but whoever lacks a copy of the open layer pays for it each batch.
static size_t longest_log(const struct step *step, const struct layer *open) {
    if (!open || step->engine->is_frugal) {
        return SHORT_LOG_COUNT;
    }
    size_t longest = layer_size(open) / 2 / LOG_ENTRY_SIZE;
    if (layer_size(open) > MAX_TRANSFER_SIZE) {
        longest = MAX_PATCHED_BLOCKS / 2;
    }
    if (!cache_layer(&step->shard->cache, open->part)->is_kept && step->entry_count > 0 &&
        step->engine->operation > STARTING_OPERATIONS) {
        longest = MIN(longest, BATCHES_PER_LOG * step->entry_count);
    }
    return MAX(longest, SHORT_LOG_COUNT);
}

enum step_kind upkeep_choose(const struct step *step) {
    const struct engine *engine = step->engine;
    const struct head *next = &step->next;
    if (engine->forbids_upkeep) {
        return STEP_EXCHANGE;
    }
    const struct layer *open = head_open_layer(next);
    size_t settled = head_settled_count(next);
    if ((settled > 0 && !open && !upkeep_discards_log(step)) ||
        (engine->is_provisioning && next->layer_count == 0)) {
        return STEP_GROW;
    }
    struct waste waste = void_claims(next);
    bool is_due =
        settled + waste.entry_count > (step->shard->must_tidy ? 0 : longest_log(step, open)) ||
        waste.claim_count > MAX_VOID_CLAIMS ||
        (open && settled > open->capacity - open->item_count) ||
        next->log_epoch != epoch_at(engine->settings, next->clock);
    return is_due ? STEP_FOLD : STEP_EXCHANGE;
}

static void write_layer(struct step *step, struct layer *layer, struct view *view) {
    if (view_is_whole(view) && view->size <= MAX_TRANSFER_SIZE &&
        view_dirty_count(view) * BLOCK_COMMAND_COST >= view->size) {
        buffer_append(&step->patches, &(struct patch){0, {view->data, view->size}},
                      sizeof(struct patch));
    } else {
        for (struct stretch stretch = {0}; view_next_dirty(view, &stretch);) {
            struct patch patch = {stretch.offset, {stretch.data, stretch.size}};
            buffer_append(&step->patches, &patch, sizeof patch);
        }
    }
    step_write(step, (struct write){.kind = WRITE_PATCH,
                                    .part = layer->part,
                                    .size = step->patches.size / sizeof(struct patch),
                                    .patches = (struct patch *)step->patches.data});
    view_mark_clean(view);
    // If the commit fails, no head will name this revision, and so the view is dropped.
    layer->item_count += step->fold_count;
    layer->revision = random_id();
    view->layer = *layer;
}

static void remove_void_claims(struct head *head) {
    for (uint32_t i = head->claim_count; i-- > 0;) {
        if (claim_is_void(&head->claims[i])) {
            head_remove_claim(head, &head->claims[i]);
        }
    }
}

void upkeep_fold(struct step *step) {
    struct head *next = &step->next;
    struct cache *cache = &step->shard->cache;
    struct layer *open = step->fold_count > 0 ? head_open_layer(next) : NULL;
    struct view *view = open ? &cache_layer(cache, open->part)->view : NULL;
    size_t to_insert = open ? step->fold_count - cache->mirror.absorbed_count : 0;
    bool discards = upkeep_discards_log(step);

    log_restart(&next->log, &step->log_bytes);
    struct log_mirror carried = {.state = next->log};
    for (struct log_run run = {0}; mirror_next_run(&cache->mirror, next, &run);) {
        size_t inserted = run.claim ? 0 : MIN(run.count, to_insert);
        if (inserted > 0) {
            probe_insert(view, run.entries, inserted);
            to_insert -= inserted;
        }
        if (run.claim ? claim_is_void(run.claim) : discards) {
            continue;
        }
        if (run.claim) {
            run.claim->start = next->log.count;
        }
        log_encode(&next->log, run.entries + inserted, run.count - inserted, &step->log_bytes);
        mirror_add(&carried, run.entries + inserted, run.count - inserted, &next->log);
    }
    remove_void_claims(next);
    mirror_reset(&cache->mirror, 0);
    cache->mirror = carried;

    if (open) {
        write_layer(step, open, view);
    }
    step_write(step, (struct write){.kind = WRITE_REPLACE,
                                    .part = PART_LOG,
                                    .bytes = buffer_span(&step->log_bytes)});
}

bool upkeep_grow(struct step *step, struct error *error) {
    struct head *next = &step->next;
    if (next->layer_count == MAX_LAYERS) {
        return fail(error,
                    "%s can grow no further: a shard has all its %d layers. It still knows every "
                    "URL; go on with a new filter of a larger --capacity",
                    step->engine->store->description, MAX_LAYERS);
    }
    struct layer layer = sizing_next_layer(step->engine->settings, next);
    layer.revision = random_id();
    head_add_layer(next, &layer);
    next->next_part++;
    step_write(
        step, (struct write){.kind = WRITE_CREATE, .part = layer.part, .size = layer_size(&layer)});
    return true;
}
