// Asks the sentinels where the master is.
#pragma once

#include "redis/link.h"

// Starts with the sentinel at index `first`. Sets *was_reached if any of them answered.
bool sentinel_find_master(const struct redis_address *address, size_t first,
                          const struct link_options *options, struct endpoint *master,
                          bool *was_reached, struct error *error);
