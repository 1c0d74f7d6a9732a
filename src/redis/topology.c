#include "redis/topology.h"

#include "redis/login.h"
#include "redis/refusal.h"
#include "redis/sentinel.h"

// A port that hangs up this often before its first answer is not just flaky.
#define MAX_MUTE_ATTEMPTS 7

static struct link *open_link(struct topology *topology, uint16_t index, struct error *error) {
    const struct redis_address *address = topology->address;
    struct link *link =
        link_open(&topology->cluster.nodes[index].endpoint, &topology->dialer, error);
    if (link && (!login_authenticate(link, &address->server, error) ||
                 !login_select(link, address->database, error))) {
        if (link_is_usable(link)) { // so the login was answered
            topology->dialer.contact = CONTACT_REDIS;
        }
        link_close(link);
        return NULL;
    }
    return link;
}

struct link *topology_link(struct topology *topology, uint16_t index, struct error *error) {
    struct node *node = &topology->cluster.nodes[index];
    if (!link_is_usable(node->link)) {
        link_close(node->link);
        node->link = open_link(topology, index, error);
    }
    return node->link;
}

static bool take_slots(struct topology *topology, const redisReply *reply, uint16_t node,
                       struct error *error) {
    topology->dialer.contact = CONTACT_REDIS;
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

static bool ask_sentinel(struct topology *topology, size_t index, struct error *error) {
    struct endpoint master;
    if (!sentinel_find_master(topology->address, index, &topology->dialer, &master, error)) {
        return false;
    }
    topology->dialer.contact = CONTACT_REDIS;
    uint16_t node = cluster_node(&topology->cluster, &master);
    struct link *link = topology_link(topology, node, error);
    return link && sentinel_confirm_master(link, error) && ask_for_slots(topology, node, error);
}

static bool ask_any_sentinel(struct topology *topology, struct error *error) {
    size_t count = topology->address->endpoint_count;
    for (size_t i = 0; i < count; i++) {
        struct error attempt;
        if (ask_sentinel(topology, (topology->refresh_count + i) % count, &attempt)) {
            return true;
        }
        // A refusal says more than a sentinel that is down.
        if (i == 0 || error->kind == ERROR_TRANSIENT) {
            *error = attempt;
        }
    }
    return false;
}

static bool discover(struct topology *topology, struct error *error) {
    if (topology->is_cluster) {
        return ask_any_node(topology, error);
    }
    // The same address may lead to another server by now.
    cluster_disconnect(&topology->cluster);
    if (topology->address->master_name) {
        return ask_any_sentinel(topology, error);
    }
    uint16_t node = cluster_node(&topology->cluster, &topology->address->endpoints[0]);
    return ask_for_slots(topology, node, error);
}

// For a port that accepts connections, and has ended each one without a word.
static void explain_hanging_up(struct topology *topology, struct error *error) {
    const struct endpoint *server = &topology->address->endpoints[0];
    struct link *link = link_open(server, &topology->dialer, &(struct error){0});
    if (link && link_answers(link)) {
        fail(error,
             "%s answers PING but hangs up on %s, as a proxy such as twemproxy does; "
             "name the Redis server itself",
             endpoint_name(server).text,
             topology->address->database ? "SELECT or CLUSTER SLOTS" : "CLUSTER SLOTS");
    } else {
        error->kind = ERROR_FATAL;
        error_append(error, topology->dialer.tls ? "; does it want a client certificate?"
                                                 : "; a TLS port takes rediss://");
    }
    link_close(link);
}

bool topology_refresh(struct topology *topology, struct error *error) {
    // Where a connection has closed, the sentinels may name another master by now.
    if (topology->is_current && !topology->is_cluster) {
        const struct cluster *cluster = &topology->cluster;
        topology->is_current = link_is_usable(cluster->nodes[cluster->slot_owners[0]].link);
    }
    if (topology->is_current) {
        return true;
    }
    topology->is_current = discover(topology, error);
    topology->refresh_count++;
    if (topology->is_current || error->kind != ERROR_TRANSIENT) {
        return topology->is_current;
    }
    if (topology->dialer.contact < CONTACT_LINK) {
        error->kind = ERROR_FATAL;
    } else if (topology->dialer.contact == CONTACT_LINK &&
               topology->refresh_count >= MAX_MUTE_ATTEMPTS) {
        explain_hanging_up(topology, error);
    }
    return false;
}
