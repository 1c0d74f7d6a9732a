// An engine on a store of its own, as one process has them. URLs are numbers here.
#pragma once

#include "base/memory.h"
#include "filter/filter.h"
#include "store/store.h"
#include "unit/quiet.h"

#include <stdlib.h>

#define PATIENCE (10 * SECOND)

struct client {
    struct retry retry;
    struct filter filter;
    struct engine *engine;
    struct work work; // the last that was classified
    struct error error;
};

// A filter of `shard_count` shards keeps a test small. A NULL path makes a scratch one.
static inline bool client_create(struct client *client, const char *path, struct settings wanted,
                                 uint32_t shard_count) {
    *client = (struct client){quiet_retry(PATIENCE)};
    struct filter *filter = &client->filter;
    filter->store = local_store_open(path, true, &client->retry);
    if (!requested_for_new_filter(&(struct requested_settings){wanted}, &filter->settings,
                                  &client->error)) {
        return false;
    }
    filter->settings.shard_count = wanted.scheme == SCHEME_BLOCKED ? shard_count : 1;
    return filter_create(filter, &client->error);
}

static inline bool client_start(struct client *client, bool writes) {
    engine_close(client->engine);
    client->engine = filter_start_engine(&client->filter, writes, &client->error);
    return client->engine != NULL;
}

// A writer. Those of one process cannot tell by themselves whether the others live.
static inline bool client_start_as(struct client *client, const struct owner *owner) {
    const struct settings *settings = &client->filter.settings;
    struct engine_options options = {client->filter.store, settings, owner, true};
    engine_close(client->engine);
    client->engine = engine_open(&options, &client->error);
    return client->engine != NULL;
}

// Its engine only reads, until it is started again.
static inline bool client_open(struct client *client, const char *path, enum access access) {
    *client = (struct client){quiet_retry(PATIENCE)};
    client->filter.store = local_store_open(path, access != ACCESS_READ, &client->retry);
    return filter_open(&client->filter, &(struct requested_settings){0}, access, &client->error) &&
           client->filter.exists && client_start(client, false);
}

// With no last word to the store, as after kill -9.
static inline void client_close(struct client *client) {
    engine_close(client->engine);
    client->engine = NULL;
    store_close(client->filter.store);
    work_free(&client->work);
}

// Classifies the URLs from `first` on. The verdicts are in the client's work.
static inline bool client_classify(struct client *client, enum task task, uint32_t first,
                                   uint32_t count) {
    const struct settings *settings = &client->filter.settings;
    work_free(&client->work);
    client->work = work_new(settings, count);
    for (uint32_t line = 0; line < count; line++) {
        // Mixed and spelt out, since simplehash sets the same bits for texts that differ little.
        uint64_t mixed = checksum_of((struct span){(char *)&(uint32_t){first + line}, 4});
        char text[16];
        for (size_t i = 0; i < sizeof text; i++) {
            text[i] = (char)('a' + (mixed >> 4 * i & 15));
        }
        work_add(&client->work, settings, (struct span){text, sizeof text});
    }
    return engine_classify(client->engine, task, SCOPE_ALL, &client->work, &client->error);
}
