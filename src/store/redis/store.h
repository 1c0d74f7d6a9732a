// A filter in Redis: one server, a Sentinel's master, or a Cluster.
#pragma once

#include "redis/client.h"
#include "store/store.h"

// All but `place`, which names the server in messages, must outlive the store.
struct store *redis_store_open(struct redis_client *client, const char *place, const char *name,
                               struct retry *retry);

// Appends, in order and each with a NUL after it, the names under which the store's server has
// filter keys.
bool redis_store_list(struct store *store, struct buffer *names, struct error *error);
