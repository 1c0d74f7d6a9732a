#include "run/judges.h"

#include "base/file.h"
#include "bloom/simplehash.h"
#include "store/local_store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

// Both filters' errors add up, and sizing leaves a fifth of the rate unspent.
#define SCRATCH_RATE_SHARE 0.125

static bool open_scratch_filter(struct judges *judges, struct error *error) {
    judges->scratch =
        (struct filter){.store = local_store_scratch(), .retry = judges->filter->retry};
    struct settings *settings = &judges->scratch.store->settings;
    *settings = *judges->settings;
    settings->window = 0;
    settings->capacity = DEFAULT_CAPACITY;
    if (judges->engine) {
        settings->error_rate *= SCRATCH_RATE_SHARE;
    }
    return filter_create_empty(&judges->scratch, error) &&
           (judges->scratch_engine = filter_start_engine(&judges->scratch, NULL, error));
}

// The script's verdicts depend on old and new bits together, so a second filter would not do.
static bool map_previewed_bits(struct judges *judges, struct error *error) {
    size_t size = simplehash_size(judges->settings);
    int fd = open_scratch_file();
    void *bits = MAP_FAILED;
    if (fd >= 0 && (errno = posix_fallocate(fd, 0, (off_t)size)) == 0) {
        bits = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    bool ok = bits != MAP_FAILED || fail_errno(error, "cannot make a scratch file in $TMPDIR");
    if (fd >= 0) {
        close(fd);
    }
    judges->previewed_bits = ok ? bits : NULL;
    return ok;
}

bool judges_open(struct judges *judges, struct filter *filter, enum task task,
                 struct error *error) {
    *judges = (struct judges){.task = task, .settings = &filter->store->settings, .filter = filter};
    bool previews_bits =
        task == TASK_PREVIEW && filter->exists && judges->settings->scheme == SCHEME_SIMPLEHASH;
    if (previews_bits && !map_previewed_bits(judges, error)) {
        return false;
    }
    if (filter->exists &&
        !(judges->engine = filter_start_engine(filter, judges->previewed_bits, error))) {
        return false;
    }
    return task != TASK_PREVIEW || previews_bits || open_scratch_filter(judges, error);
}

void judges_close(struct judges *judges) {
    engine_close(judges->engine);
    engine_close(judges->scratch_engine);
    if (judges->scratch.store) {
        judges->scratch.store->operations->close(judges->scratch.store);
    }
    if (judges->previewed_bits) {
        munmap(judges->previewed_bits, simplehash_size(judges->settings));
    }
}

bool judges_decide(struct judges *judges, struct batch *batch, struct error *error) {
    if (judges->engine && !engine_judge(judges->engine, judges->task, &batch->work, error)) {
        return false;
    }
    if (!judges->scratch_engine) {
        return true;
    }
    if (judges->engine) {
        batch_keep_new(batch, judges->settings);
    }
    if (!engine_judge(judges->scratch_engine, TASK_INSERT, &batch->work, error)) {
        return false;
    }
    engine_mark_printed(judges->scratch_engine, batch->line_count);
    return true;
}

struct budget judges_share_memory(struct judges *judges, struct demands demands) {
    struct engine *engines[] = {judges->engine, judges->scratch_engine};
    const struct filter *filters[] = {judges->filter, &judges->scratch};
    double weights[COUNT_OF(engines)] = {0};
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (engines[i]) {
            struct census census = census_of_heads(filters[i], engines[i]);
            demands.layer_size += census.layer_size;
            demands.most_layers = MAX(demands.most_layers, census.most_layers);
            weights[i] = (double)(census.layer_size + MIB);
        }
    }
    demands.settings = judges->settings;
    struct budget budget = budget_plan(&demands);
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (engines[i]) {
            double share = weights[i] / (weights[0] + weights[1]);
            engine_set_memory(engines[i], (size_t)((double)budget.keep_limit * share),
                              budget.work_limit);
        }
    }
    return budget;
}
