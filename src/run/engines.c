#include "run/engines.h"

#include "base/file.h"
#include "store/local/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

// Both filters' errors add up, and sizing leaves a fifth of the rate unspent.
#define SCRATCH_RATE_SHARE 0.125

static bool open_scratch_filter(struct engines *engines, struct retry *retry, struct error *error) {
    engines->scratch_filter =
        (struct filter){.store = local_store_scratch(retry), .settings = *engines->settings};
    struct settings *settings = &engines->scratch_filter.settings;
    settings->window = 0;
    settings->capacity = DEFAULT_CAPACITY;
    if (engines->main) {
        settings->error_rate *= SCRATCH_RATE_SHARE;
    }
    return filter_create_scratch(&engines->scratch_filter, error) &&
           (engines->scratch = filter_start_engine(&engines->scratch_filter, true, error));
}

// Simplehash's verdicts depend on old and new bits together, so a second filter would not do.
static bool map_previewed_bits(struct engines *engines, struct error *error) {
    size_t size = simplehash_size(engines->settings);
    int fd = open_scratch_file();
    void *bits = MAP_FAILED;
    if (fd >= 0 && (errno = posix_fallocate(fd, 0, (off_t)size)) == 0) {
        bits = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    bool ok = bits != MAP_FAILED || fail_errno(error, "cannot make a scratch file in $TMPDIR");
    if (fd >= 0) {
        close(fd);
    }
    engines->previewed_bits = ok ? bits : NULL;
    return ok;
}

bool engines_open(struct engines *engines, const struct filter *filter, enum task task,
                  struct error *error) {
    const struct settings *settings = &filter->settings;
    *engines = (struct engines){.settings = settings, .gathered.settings = settings};
    if (filter->exists &&
        !(engines->main = filter_start_engine(filter, task_writes(task), error))) {
        return false;
    }
    if (task != TASK_PREVIEW) {
        return true;
    }
    return filter->exists && settings->scheme == SCHEME_SIMPLEHASH
               ? map_previewed_bits(engines, error)
               : open_scratch_filter(engines, filter->store->retry, error);
}

void engines_close(struct engines *engines) {
    if (engines->main) {
        engine_close(engines->main);
    }
    if (engines->scratch) {
        engine_close(engines->scratch);
    }
    if (engines->scratch_filter.store) {
        store_close(engines->scratch_filter.store);
    }
    if (engines->previewed_bits) {
        munmap(engines->previewed_bits, simplehash_size(engines->settings));
    }
    line_list_free(&engines->gathered);
}

// Classifies the lines that are new so far, and leaves the others as they are.
static bool classify_new(struct engines *engines, struct engine *engine, enum task task,
                         const struct work *work, struct error *error) {
    struct work *gathered = &engines->gathered.work;
    gathered->count = 0;
    line_list_add_new(&engines->gathered, work);
    if (gathered->count > 0 && !engine_classify(engine, task, gathered, error)) {
        return false;
    }
    for (uint32_t line = 0, next = 0; next < gathered->count; line++) {
        if (work->verdicts[line] == VERDICT_NEW) {
            work->verdicts[line] = gathered->verdicts[next++];
        }
    }
    return true;
}

// Sets a line's bits in the map, and leaves it only the offsets that were not set there before: the
// filter then decides by those. False if there are none.
static bool preview_bits(unsigned char *bits, uint32_t *offsets, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t offset = offsets[i];
        if (!(bits[offset / 8] & simplehash_mask(offset))) {
            bits[offset / 8] |= simplehash_mask(offset);
            offsets[kept++] = offset;
        }
    }
    for (size_t i = kept; i < count; i++) {
        offsets[i] = offsets[0];
    }
    return kept > 0;
}

static bool preview_simplehash(struct engines *engines, const struct work *work,
                               struct error *error) {
    size_t count = work_offset_count(engines->settings);
    for (uint32_t line = 0; line < work->count; line++) {
        bool may_be_new =
            preview_bits(engines->previewed_bits, work->bit_offsets + line * count, count);
        work->verdicts[line] = may_be_new ? VERDICT_NEW : VERDICT_SEEN;
    }
    return classify_new(engines, engines->main, TASK_PREVIEW, work, error);
}

bool engines_classify(struct engines *engines, enum task task, const struct work *work,
                      struct error *error) {
    if (engines->previewed_bits) {
        return preview_simplehash(engines, work, error);
    }
    if (!engines->main) {
        memset(work->verdicts, VERDICT_NEW, work->count);
    } else if (!engine_classify(engines->main, task, work, error)) {
        return false;
    }
    return !engines->scratch || classify_new(engines, engines->scratch, TASK_INSERT, work, error);
}

bool engines_claim_new(struct engines *engines, const struct work *work, struct error *error) {
    if (!classify_new(engines, engines->main, TASK_CLAIM, work, error)) {
        return false;
    }
    engine_count(engines->main, work->count - engines->gathered.work.count, 0);
    return true;
}

bool engines_tick(struct engines *engines, struct error *error) {
    return (!engines->main || engine_tick(engines->main, error)) &&
           (!engines->scratch || engine_tick(engines->scratch, error));
}

int64_t engines_next_tick(const struct engines *engines) {
    int64_t first = engines->main ? engine_next_tick(engines->main) : INT64_MAX;
    int64_t second = engines->scratch ? engine_next_tick(engines->scratch) : INT64_MAX;
    return MIN(first, second);
}

uint32_t engines_share_memory(struct engines *engines, struct demands demands) {
    struct engine *both[] = {engines->main, engines->scratch};
    size_t wanted[COUNT_OF(both)];
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        wanted[i] = both[i] ? engine_wanted_memory(both[i]) + MIB : 0;
        demands.engine_memory += wanted[i];
    }
    struct budget budget = budget_plan(engines->settings, &demands);
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        if (both[i]) {
            double share = (double)wanted[i] / (double)demands.engine_memory;
            engine_set_memory(both[i], (size_t)((double)budget.engine_limit * share));
        }
    }
    return budget.line_limit;
}
