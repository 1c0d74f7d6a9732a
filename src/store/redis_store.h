// A filter in Redis: one server, a Sentinel's master, or a Cluster.
#pragma once

#include "redis/client.h"
#include "store/store.h"

// The client and the name must outlive the store. `place` names the server in messages.
struct store *redis_store_open(struct redis_client *client, const char *place, const char *name);

// Appends, in order and each with a NUL after it, the names under which the store's server has
// filter keys.
bool redis_store_list(struct store *store, struct buffer *names, struct error *error);
