// Finds the servers behind an address, which are one, a Sentinel's master or a Cluster; knows which
// of them serves which key; and keeps a link to each. A single server is a cluster of one node.
#pragma once

#include "redis/link.h"

#define SLOT_COUNT 16384

struct node {
    struct endpoint endpoint;
    struct link *link;   // or NULL
    uint64_t last_round; // in which the client tried it
};

struct cluster {
    struct node *nodes; // replicas too: they can tell of a failover
    size_t node_count;
    uint16_t slot_owners[SLOT_COUNT]; // indexes into `nodes`
};

uint16_t key_slot(const char *key);

// The index of the node, which is added if it is new.
uint16_t cluster_node(struct cluster *cluster, const struct endpoint *endpoint);

// Takes in the reply that node `from` gave to CLUSTER SLOTS. False if it is anything else.
bool cluster_learn_slots(struct cluster *cluster, const redisReply *reply, uint16_t from);

// Takes in the command's MOVED or ASK reply, and aims it at that node. False if it names none.
bool cluster_redirect(struct cluster *cluster, struct command *command);

void cluster_free(struct cluster *cluster);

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
