// Asks a sentinel where the master is, and the server whether that is true.
#pragma once

#include "redis/link.h"

// Asks the sentinel at this index of the address.
bool sentinel_find_master(const struct redis_address *address, size_t index, struct dialer *dialer,
                          struct endpoint *master, struct error *error);

// A sentinel that has missed a failover names a replica, whose data may be old: a transient error.
// A server that will not tell its role is believed to be the master.
bool sentinel_confirm_master(struct link *link, struct error *error);
