// Finds and connects to the servers behind an address: one, a Sentinel's master, or a Cluster.
#pragma once

#include "redis/cluster.h"

struct topology {
    const struct redis_address *address;
    struct link_options link_options;
    struct cluster cluster;
    bool is_cluster;
    bool is_current;  // false makes topology_refresh() look again
    bool was_reached; // a connection has opened
    bool has_spoken;  // and Redis has answered on one
    size_t refresh_count;
    uint64_t link_count; // opened so far
};

// Finds out which node serves which slot, unless that is known.
bool topology_refresh(struct topology *topology, struct error *error);

// A further link to the node, logged in, for the caller to close; or NULL.
struct link *topology_open(struct topology *topology, uint16_t index, struct error *error);

// The node's working link, logged in; NULL if it cannot be opened.
struct link *topology_link(struct topology *topology, uint16_t index, struct error *error);
