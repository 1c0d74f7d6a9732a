#include "redis/topology.h"

#include "redis/login.h"
#include "redis/refusal.h"
#include "redis/sentinel.h"

struct link *topology_open(struct topology *topology, uint16_t index, struct error *error) {
    const struct endpoint *endpoint = &topology->cluster.nodes[index].endpoint;
    struct link *link = link_open(endpoint, &topology->link_options, error);
    if (!link) {
        return NULL;
    }
    topology->was_reached = true;
    if (!login_authenticate(link, endpoint, &topology->address->server, error) ||
        !login_select(link, endpoint, topology->address->database, error)) {
        link_close(link);
        return NULL;
    }
    return link;
}

struct link *topology_link(struct topology *topology, uint16_t index, struct error *error) {
    struct node *node = &topology->cluster.nodes[index];
    if (!link_is_usable(node->link)) {
        link_close(node->link);
        node->link = topology_open(topology, index, error);
        node->link_serial = ++topology->link_count;
    }
    return node->link;
}

static bool take_slots(struct topology *topology, const redisReply *reply, uint16_t node,
                       struct error *error) {
    topology->has_spoken = true;
    if (refusal_is_passing(reply) || reply_is_error(reply, "NOAUTH")) {
        return refusal_explain(reply, endpoint_name(&topology->cluster.nodes[node].endpoint).text,
                               error);
    }
    // This node serves whatever the reply leaves out. A Cluster that denies us CLUSTER SLOTS
    // then shows its slots through MOVED.
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        topology->cluster.slot_owners[slot] = node;
    }
    topology->is_cluster |= cluster_learn_slots(&topology->cluster, reply, node);
    return true;
}

static bool ask_for_slots(struct topology *topology, uint16_t node, struct error *error) {
    struct link *link = topology_link(topology, node, error);
    struct pipeline pipeline = {0};
    pipeline_words(&pipeline, 0, "CLUSTER", "SLOTS", NULL);
    bool ok = link && link_run(link, &pipeline, error) &&
              take_slots(topology, pipeline_at(&pipeline, 0)->reply, node, error);
    pipeline_free(&pipeline);
    return ok;
}

// Starts somewhere else each time, so that one node with an old view cannot hold us back.
static bool ask_any_node(struct topology *topology, struct error *error) {
    size_t count = topology->cluster.node_count;
    for (size_t i = 0; i < count; i++) {
        if (ask_for_slots(topology, (uint16_t)((topology->refresh_count + i) % count), error)) {
            return true;
        }
    }
    return false;
}

static bool discover(struct topology *topology, struct error *error) {
    if (topology->is_cluster) {
        return ask_any_node(topology, error);
    }
    const struct redis_address *address = topology->address;
    struct endpoint server = address->endpoints[0];
    // The same address may lead to another server by now.
    cluster_disconnect(&topology->cluster);
    if (address->master_name &&
        !sentinel_find_master(address, topology->refresh_count, &topology->link_options, &server,
                              &topology->was_reached, error)) {
        return false;
    }
    topology->has_spoken |= address->master_name != NULL;
    return ask_for_slots(topology, cluster_node(&topology->cluster, &server), error);
}

bool topology_refresh(struct topology *topology, struct error *error) {
    // Where a connection has closed, the sentinels may name another master by now.
    if (topology->is_current && !topology->is_cluster) {
        const struct cluster *cluster = &topology->cluster;
        topology->is_current = link_is_usable(cluster->nodes[cluster->slot_owners[0]].link);
    }
    if (!topology->is_current) {
        topology->is_current = discover(topology, error);
        topology->refresh_count++;
    }
    return topology->is_current;
}
