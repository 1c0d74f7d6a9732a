// What the fuzzers of stored data do with a filter. It may fail at any point, but not crash.
#pragma once

#include "engine/fold.h"
#include "filter/check.h"
#include "filter/stats.h"
#include "unit/client.h"

#include <assert.h>

static inline void remake_checksum(struct buffer *record) {
    record->size -= sizeof(uint64_t);
    put_checksum(record);
}

// The input is laid over a good record, which gives the fuzzer a start.
static inline void overlay(struct buffer *record, struct span input, size_t from) {
    for (size_t i = 0; i < input.size; i++) {
        if (from + i + sizeof(uint64_t) == record->size) {
            buffer_append(record, "", 1);
        }
        record->data[from + i] = (char)(record->data[from + i] ^ input.data[i]);
    }
    remake_checksum(record);
}

// Seals and folds the journal, however short it is, as another worker whose ranges split at once.
static inline bool fold_journal(struct client *client) {
    struct owner owner = owner_of_this_process(false);
    struct mirror mirror = {client->filter.store, &client->filter.settings,
                            .claims.worker = owner.id};
    struct writer writer = {.mirror = &mirror};
    struct fold fold = {&mirror, engine_cache(client->engine), &writer, &owner, {1000, 2}};
    // Whoever the journal names as its folder is not waited for.
    bool ok = mirror_load(&mirror, &client->error) &&
              writer_announce(&writer, OP_FOLD, &client->error) && fold_now(&fold, &client->error);
    fold_free(&fold);
    writer_free(&writer);
    mirror_free(&mirror);
    return ok;
}

static inline bool exercise_reading(struct client *client) {
    return filter_check(&client->filter, false, &(struct check){0}, &client->error) &&
           stats_read(&client->filter, &(struct filter_stats){0}, &client->error) &&
           client_start(client, false) && client_classify(client, TASK_LOOK, 0, 8);
}

// Leaves runs, removals, a checkpoint with claims, and records after it.
static inline bool exercise_writing(struct client *client, uint32_t first) {
    if (!client_start(client, true) || !client_classify(client, TASK_CLAIM, first, 6)) {
        return false;
    }
    engine_settle(client->engine, client->work.claims, client->work.count);
    bool may_forget = client->filter.settings.scheme == SCHEME_BLOCKED;
    return fold_journal(client) &&
           (!may_forget || client_classify(client, TASK_FORGET, first, 2)) &&
           client_classify(client, TASK_CLAIM, first + 100, 3) && fold_journal(client) &&
           client_classify(client, TASK_INSERT, first + 1, 8);
}
