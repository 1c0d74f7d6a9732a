// Finds and connects to the servers behind an address: one, a Sentinel's master, or a Cluster.
#pragma once

#include "redis/cluster.h"

struct topology {
    const struct redis_address *address;
    struct dialer dialer;
    struct cluster cluster;
    bool is_cluster;
    bool is_current; // false makes topology_refresh() look again
    size_t refresh_count;
};

// Finds out which node serves which slot, unless that is known. Until Redis has answered once, a
// server that is not there is a mistake rather than an outage, and the error is fatal.
bool topology_refresh(struct topology *topology, struct error *error);

// The node's working link, logged in; NULL if it cannot be opened.
struct link *topology_link(struct topology *topology, uint16_t index, struct error *error);
