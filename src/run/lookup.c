#include "run/lookup.h"

#include "base/file.h"
#include "store/local/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

// Both filters' errors add up, and sizing leaves a fifth of the rate unspent.
#define SCRATCH_RATE_SHARE 0.125

static bool open_scratch_filter(struct lookup *lookup, struct retry *retry, struct error *error) {
    lookup->scratch =
        (struct filter){.store = local_store_scratch(retry), .settings = *lookup->settings};
    struct settings *settings = &lookup->scratch.settings;
    settings->window = 0;
    settings->capacity = DEFAULT_CAPACITY;
    if (lookup->engine) {
        settings->error_rate *= SCRATCH_RATE_SHARE;
    }
    return filter_create_scratch(&lookup->scratch, error) &&
           (lookup->scratch_engine = filter_start_engine(&lookup->scratch, true, error));
}

// Simplehash's verdicts depend on old and new bits together, so a second filter would not do.
static bool map_previewed_bits(struct lookup *lookup, struct error *error) {
    size_t size = simplehash_size(lookup->settings);
    int fd = open_scratch_file();
    void *bits = MAP_FAILED;
    if (fd >= 0 && (errno = posix_fallocate(fd, 0, (off_t)size)) == 0) {
        bits = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    bool ok = bits != MAP_FAILED || fail_errno(error, "cannot make a scratch file in $TMPDIR");
    if (fd >= 0) {
        close(fd);
    }
    lookup->previewed_bits = ok ? bits : NULL;
    return ok;
}

bool lookup_open(struct lookup *lookup, const struct filter *filter, enum task task,
                 struct error *error) {
    const struct settings *settings = &filter->settings;
    *lookup = (struct lookup){.settings = settings, .gathered.settings = settings};
    if (filter->exists &&
        !(lookup->engine = filter_start_engine(filter, task_writes(task), error))) {
        return false;
    }
    if (task != TASK_PREVIEW) {
        return true;
    }
    return filter->exists && settings->scheme == SCHEME_SIMPLEHASH
               ? map_previewed_bits(lookup, error)
               : open_scratch_filter(lookup, filter->store->retry, error);
}

void lookup_close(struct lookup *lookup) {
    if (lookup->engine) {
        engine_close(lookup->engine);
    }
    if (lookup->scratch_engine) {
        engine_close(lookup->scratch_engine);
    }
    if (lookup->scratch.store) {
        store_close(lookup->scratch.store);
    }
    if (lookup->previewed_bits) {
        munmap(lookup->previewed_bits, simplehash_size(lookup->settings));
    }
    line_list_free(&lookup->gathered);
}

// Classifies the lines that are new so far, and leaves the others as they are.
static bool classify_new(struct lookup *lookup, struct engine *engine, enum task task,
                         const struct work *work, struct error *error) {
    struct work *gathered = &lookup->gathered.work;
    gathered->count = 0;
    line_list_add_new(&lookup->gathered, work);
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

static bool preview_simplehash(struct lookup *lookup, const struct work *work,
                               struct error *error) {
    size_t count = work_offset_count(lookup->settings);
    for (uint32_t line = 0; line < work->count; line++) {
        bool may_be_new =
            preview_bits(lookup->previewed_bits, work->bit_offsets + line * count, count);
        work->verdicts[line] = may_be_new ? VERDICT_NEW : VERDICT_SEEN;
    }
    return classify_new(lookup, lookup->engine, TASK_PREVIEW, work, error);
}

bool lookup_classify(struct lookup *lookup, enum task task, const struct work *work,
                     struct error *error) {
    if (lookup->previewed_bits) {
        return preview_simplehash(lookup, work, error);
    }
    if (!lookup->engine) {
        memset(work->verdicts, VERDICT_NEW, work->count);
    } else if (!engine_classify(lookup->engine, task, work, error)) {
        return false;
    }
    return !lookup->scratch_engine ||
           classify_new(lookup, lookup->scratch_engine, TASK_INSERT, work, error);
}

bool lookup_claim_new(struct lookup *lookup, const struct work *work, struct error *error) {
    if (!classify_new(lookup, lookup->engine, TASK_CLAIM, work, error)) {
        return false;
    }
    engine_count(lookup->engine, work->count - lookup->gathered.work.count, 0);
    return true;
}

bool lookup_tick(struct lookup *lookup, struct error *error) {
    return (!lookup->engine || engine_tick(lookup->engine, error)) &&
           (!lookup->scratch_engine || engine_tick(lookup->scratch_engine, error));
}

int64_t lookup_next_tick(const struct lookup *lookup) {
    int64_t first = lookup->engine ? engine_next_tick(lookup->engine) : INT64_MAX;
    int64_t second = lookup->scratch_engine ? engine_next_tick(lookup->scratch_engine) : INT64_MAX;
    return MIN(first, second);
}

uint32_t lookup_share_memory(struct lookup *lookup, struct demands demands) {
    struct engine *engines[] = {lookup->engine, lookup->scratch_engine};
    size_t wanted[COUNT_OF(engines)];
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        wanted[i] = engines[i] ? engine_wanted_memory(engines[i]) + MIB : 0;
        demands.engine_memory += wanted[i];
    }
    struct budget budget = budget_plan(lookup->settings, &demands);
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (engines[i]) {
            double share = (double)wanted[i] / (double)demands.engine_memory;
            engine_set_memory(engines[i], (size_t)((double)budget.engine_limit * share));
        }
    }
    return budget.line_limit;
}
