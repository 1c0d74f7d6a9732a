#include "filter/filter.h"

#include "base/memory.h"
#include "base/units.h"
#include "bloom/log.h"
#include "bloom/simplehash.h"
#include "bloom/sizing.h"

#include <inttypes.h>
#include <stdlib.h>

// Each lost race for the name means that someone else has made or dropped the filter.
#define MAX_OPEN_ATTEMPTS 5

bool filter_find(struct filter *filter, struct finding *finding, struct error *error) {
    bool ok;
    do {
        ok = filter->store->operations->find(filter->store, finding, error);
    } while (retry_again(filter->retry, ok, error));
    return ok;
}

bool filter_survey(struct filter *filter, struct survey *survey, struct error *error) {
    bool ok;
    do {
        ok = filter->store->operations->survey(filter->store, survey, error);
    } while (retry_again(filter->retry, ok, error));
    return ok;
}

bool filter_begin(struct filter *filter, uint64_t size, bool *is_ours, struct error *error) {
    struct survey survey;
    if (!filter_survey(filter, &survey, error)) {
        return false;
    }
    if (survey.has_limit && size > survey.free_size) {
        return fail(error,
                    "cannot create %s: it needs %s of memory, and maxmemory leaves %s; "
                    "raise maxmemory or lower --capacity",
                    filter->store->description, size_text(size).text,
                    size_text(survey.free_size).text);
    }
    bool ok;
    do {
        ok = filter->store->operations->begin(filter->store, is_ours, error);
    } while (retry_again(filter->retry, ok, error));
    return ok;
}

bool filter_publish(struct filter *filter, bool *is_ours, struct error *error) {
    bool ok;
    do {
        ok = filter->store->operations->publish(filter->store, is_ours, error);
    } while (retry_again(filter->retry, ok, error));
    return ok;
}

struct new_shard {
    struct buffer head;
    struct buffer log;
    struct write writes[2];
};

static struct commit describe_shard(const struct settings *settings, uint32_t index,
                                    struct new_shard *shard) {
    struct head head;
    head_init(&head);
    log_restart(&head.log, &shard->log);
    head.log_epoch = epoch_at(settings, settings->created);
    head_encode(&head, settings, index, &shard->head);
    shard->writes[0] =
        (struct write){.kind = WRITE_REPLACE, .part = PART_LOG, .bytes = buffer_span(&shard->log)};
    bool has_bitmap = settings->scheme == SCHEME_SIMPLEHASH;
    shard->writes[1] = (struct write){.kind = WRITE_CREATE,
                                      .part = PART_BITMAP,
                                      .size = has_bitmap ? simplehash_size(settings) : 0};
    return (struct commit){.shard = index,
                           .head = buffer_span(&shard->head),
                           .writes = shard->writes,
                           .write_count = has_bitmap ? 2 : 1};
}

// A conflict is as good as success: another creator has made that shard.
static bool create_shards(struct filter *filter, struct error *error) {
    struct store *store = filter->store;
    uint32_t count = store->settings.shard_count;
    struct new_shard *shards = allocate(count, sizeof *shards);
    struct commit *commits = allocate(count, sizeof *commits);
    bool ok;
    do {
        for (uint32_t i = 0; i < count; i++) {
            commits[i] = describe_shard(&store->settings, i, &shards[i]);
        }
        ok = store->operations->commit(store, commits, count, error);
    } while (retry_again(filter->retry, ok, error));
    for (uint32_t i = 0; i < count; i++) {
        buffer_free(&shards[i].head);
        buffer_free(&shards[i].log);
    }
    free(commits);
    free(shards);
    return ok;
}

struct engine *filter_start_engine(const struct filter *filter, unsigned char *previewed_bits,
                                   struct error *error) {
    struct engine *engine = engine_open(&(struct engine_options){
        filter->store, filter->retry, owner_of_this_process(), filter->is_bare, previewed_bits});
    if (!engine_audit(engine, error)) {
        engine_close(engine);
        return NULL;
    }
    return engine;
}

static bool provision(struct filter *filter, struct error *error) {
    struct engine *engine = filter_start_engine(filter, NULL, error);
    bool ok = engine && engine_provision(engine, error);
    engine_close(engine);
    return ok;
}

// Every process that meets a half-made filter does this, so a creator that dies holds up nobody.
static bool finish_creating(struct filter *filter, struct error *error) {
    if (create_shards(filter, error) && provision(filter, error)) {
        return filter_publish(filter, &filter->exists, error);
    }
    if (error->kind == ERROR_NO_ROOM || error->kind == ERROR_FATAL) {
        filter->store->operations->abandon(filter->store, &(struct error){0});
    }
    if (error->kind == ERROR_NO_ROOM) {
        error->kind = ERROR_FATAL;
        error_append(error, "; %s was not made: make room, or lower --capacity",
                     filter->store->description);
    }
    return false;
}

bool filter_create_empty(struct filter *filter, struct error *error) {
    return filter_begin(filter, 0, &filter->exists, error) && create_shards(filter, error) &&
           filter_publish(filter, &filter->exists, error);
}

static bool advise_drop(const struct filter *filter, const char *lead, struct error *error) {
    return filter->drop_command && error_append(error, "%s: %s", lead, filter->drop_command);
}

static bool fail_incomplete(const struct filter *filter, enum filter_state state,
                            struct error *error) {
    static const char *const jobs[] = {[FILTER_CREATING] = "its creation",
                                       [FILTER_IMPORTING] = "an import",
                                       [FILTER_DROPPING] = "a drop"};
    fail(error, "%s is incomplete: %s is under way, or was interrupted", filter->store->description,
         jobs[state]);
    return advise_drop(filter, "; if so, clear it with", error);
}

bool filter_fail_taken(const struct filter *filter, enum filter_state state, struct error *error) {
    if (state != FILTER_READY) {
        return fail_incomplete(filter, state, error);
    }
    return fail(error, "%s exists already, and is never overwritten", filter->store->description);
}

static bool open_stored(struct filter *filter, const struct requested_settings *requested,
                        enum access access, bool *is_decided, struct error *error) {
    const struct store *store = filter->store;
    enum filter_state state = store->settings.state;
    if (access == ACCESS_CREATE) {
        return filter_fail_taken(filter, state, error);
    }
    if (state == FILTER_IMPORTING || state == FILTER_DROPPING) {
        return fail_incomplete(filter, state, error);
    }
    if (!requested_check(requested, &store->settings, store->description, error)) {
        return false;
    }
    filter->exists = state == FILTER_READY;
    *is_decided = filter->exists || access != ACCESS_WRITE_OR_CREATE;
    return *is_decided || finish_creating(filter, error);
}

static bool check_bitmap(const struct filter *filter, const struct requested_settings *requested,
                         uint64_t bitmap_size, struct error *error) {
    const struct store *store = filter->store;
    if (requested->settings.scheme != SCHEME_SIMPLEHASH) {
        return fail(error,
                    "cannot open %s: the key holds a plain string; if that is a bitmap of the "
                    "Python script, add --scheme simplehash, or else choose another --key",
                    store->description);
    }
    return bitmap_size <= simplehash_size(&store->settings) ||
           fail(error, "%s is a bitmap of %" PRIu64 " bytes, but --bits %u makes one of %zu",
                store->description, bitmap_size, store->settings.bits,
                simplehash_size(&store->settings));
}

static bool open_new(struct filter *filter, const struct requested_settings *requested,
                     enum access access, const struct finding *finding, bool *is_decided,
                     struct error *error) {
    struct settings *settings = &filter->store->settings;
    bool has_bitmap = finding->kind == FOUND_BITMAP;
    if (!requested_for_new_filter(requested, settings, error) ||
        (has_bitmap && !check_bitmap(filter, requested, finding->bitmap_size, error))) {
        return false;
    }
    if (has_bitmap && access == ACCESS_CREATE) {
        return filter_fail_taken(filter, FILTER_READY, error);
    }
    *is_decided = access == ACCESS_READ || (access == ACCESS_WRITE && !has_bitmap);
    if (*is_decided) {
        filter->exists = filter->is_bare = has_bitmap;
        return true;
    }
    bool is_ours = false;
    return filter_begin(filter, sizing_full_size(settings) - finding->bitmap_size, &is_ours,
                        error) &&
           (!is_ours || finish_creating(filter, error));
}

bool filter_open(struct filter *filter, const struct requested_settings *requested,
                 enum access access, struct error *error) {
    for (int attempt = 0; attempt < MAX_OPEN_ATTEMPTS; attempt++) {
        struct finding finding;
        bool is_decided = false;
        if (!filter_find(filter, &finding, error) ||
            !(finding.kind == FOUND_FILTER
                  ? open_stored(filter, requested, access, &is_decided, error)
                  : open_new(filter, requested, access, &finding, &is_decided, error))) {
            return false;
        }
        if (is_decided || filter->exists) {
            return true;
        }
    }
    return fail(error, "cannot create %s: something else is in its place",
                filter->store->description);
}

bool filter_drop(struct filter *filter, const struct requested_settings *requested,
                 struct error *error) {
    bool takes_bitmap = requested->settings.scheme == SCHEME_SIMPLEHASH;
    bool ok;
    do {
        ok = filter->store->operations->drop(filter->store, takes_bitmap, &filter->exists, error);
    } while (retry_again(filter->retry, ok, error));
    return ok;
}

bool filter_explain(const struct filter *filter, struct error *error) {
    struct error cause = *error;
    if (cause.kind == ERROR_DAMAGED) {
        fail(error, "%s is damaged: %s. Its history cannot be trusted", filter->store->description,
             cause.message);
        return advise_drop(filter, ". To import a backup or start afresh, first clear it with",
                           error);
    }
    if (cause.kind == ERROR_NO_ROOM) {
        return fail(error, "%s; nothing is lost: make room, and run the input again",
                    cause.message);
    }
    return false;
}
