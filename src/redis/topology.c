#include "redis/topology.h"

#include "base/memory.h"
#include "redis/pipeline.h"

#include <bsd/stdlib.h>
#include <stdlib.h>

#define MAX_NODES 4096

// CRC-16/XMODEM, a byte at a time.
static uint16_t crc16(struct span bytes) {
    unsigned crc = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned top = (crc >> 8 ^ (unsigned char)bytes.data[i]) & 0xff;
        top ^= top >> 4;
        crc = (crc << 8 ^ top << 12 ^ top << 5 ^ top) & 0xffff;
    }
    return (uint16_t)crc;
}

uint16_t cluster_slot(struct span key) {
    const char *open = memchr(key.data, '{', key.size);
    if (open) {
        struct span rest = span_after(key, (size_t)(open + 1 - key.data));
        const char *close = memchr(rest.data, '}', rest.size);
        if (close && close > rest.data) {
            key = (struct span){rest.data, (size_t)(close - rest.data)};
        }
    }
    return crc16(key) % SLOT_COUNT;
}

uint16_t cluster_node(struct cluster *cluster, const struct endpoint *endpoint) {
    for (size_t i = 0; i < cluster->node_count; i++) {
        const struct endpoint *known = &cluster->nodes[i].endpoint;
        if (known->port == endpoint->port && strcmp(known->host, endpoint->host) == 0) {
            return (uint16_t)i;
        }
    }
    cluster->nodes = reallocate(cluster->nodes, cluster->node_count + 1, sizeof *cluster->nodes);
    cluster->nodes[cluster->node_count] = (struct node){.endpoint = *endpoint};
    return (uint16_t)cluster->node_count++;
}

// An empty host means that of the node which spoke, and "?" an unknown one.
static bool announced_node(struct cluster *cluster, struct span host, long long port, uint16_t from,
                           uint16_t *node) {
    const struct endpoint *speaker = &cluster->nodes[from].endpoint;
    if (host.size == 0) {
        host = span_of(speaker->port ? speaker->host : "127.0.0.1");
    } else if (host.size > 2 && host.data[0] == '[') {
        host = (struct span){host.data + 1, host.size - 2};
    }
    struct endpoint endpoint;
    if (span_equal(host, span_of("?")) || cluster->node_count == MAX_NODES ||
        !endpoint_set(&endpoint, host.data, host.size, port)) {
        return false;
    }
    *node = cluster_node(cluster, &endpoint);
    return true;
}

static bool listed_node(struct cluster *cluster, const redisReply *entry, uint16_t from,
                        uint16_t *node) {
    if (!reply_is_array(entry, 2) || !reply_is(entry->element[1], REDIS_REPLY_INTEGER)) {
        return false;
    }
    const redisReply *host = entry->element[0];
    return announced_node(cluster,
                          reply_is(host, REDIS_REPLY_STRING) ? reply_span(host) : span_of(""),
                          entry->element[1]->integer, from, node);
}

static bool is_slot(const redisReply *reply) {
    return reply_is(reply, REDIS_REPLY_INTEGER) && reply->integer >= 0 &&
           reply->integer < SLOT_COUNT;
}

bool cluster_learn_slots(struct cluster *cluster, const redisReply *reply, uint16_t from) {
    if (!reply_is_array(reply, 0)) {
        return false;
    }
    for (size_t i = 0; i < reply->elements; i++) {
        const redisReply *range = reply->element[i];
        if (!reply_is_array(range, 3) || !is_slot(range->element[0]) ||
            !is_slot(range->element[1])) {
            return false;
        }
        uint16_t node;
        if (listed_node(cluster, range->element[2], from, &node)) {
            for (long long slot = range->element[0]->integer; slot <= range->element[1]->integer;) {
                cluster->slot_owners[slot++] = node;
            }
        }
        for (size_t replica = 3; replica < range->elements; replica++) {
            listed_node(cluster, range->element[replica], from, &node);
        }
    }
    return true;
}

bool cluster_learn_redirect(struct cluster *cluster, const redisReply *reply, uint16_t from,
                            struct redirect *redirect) {
    char *end;
    long slot = strtol(reply->str + strcspn(reply->str, " "), &end, 10);
    if (*end != ' ' || slot < 0 || slot >= SLOT_COUNT) {
        return false;
    }
    const char *host = end + 1;
    const char *colon = memrchr(host, ':', strcspn(host, " "));
    if (!colon || !announced_node(cluster, (struct span){host, (size_t)(colon - host)},
                                  strtoll(colon + 1, NULL, 10), from, &redirect->node)) {
        return false;
    }
    redirect->is_temporary = reply_is_error(reply, "ASK");
    if (!redirect->is_temporary) {
        cluster->slot_owners[slot] = redirect->node;
    }
    return true;
}

void cluster_disconnect(struct cluster *cluster) {
    for (size_t i = 0; i < cluster->node_count; i++) {
        link_close(cluster->nodes[i].link);
        cluster->nodes[i].link = NULL;
    }
}

void cluster_free(struct cluster *cluster) {
    cluster_disconnect(cluster);
    free(cluster->nodes);
}

// Asks a sentinel where the master is, and the server whether that is true.

// Asks the sentinel at this index of the address.
bool sentinel_find_master(const struct redis_address *address, size_t index, struct dialer *dialer,
                          struct endpoint *master, struct error *error);

// A sentinel that has missed a failover names a replica, whose data may be old: a transient error.
// A server that will not tell its role is believed to be the master.
bool sentinel_confirm_master(struct link *link, struct error *error);

static bool read_master(const redisReply *reply, const char *sentinel, const char *master_name,
                        struct endpoint *master, struct error *error) {
    if (reply_is(reply, REDIS_REPLY_NIL)) {
        return fail(error, "the sentinel at %s knows no master named '%s'", sentinel, master_name);
    }
    if (reply_is_error(reply, "NOAUTH")) {
        return fail(error,
                    "the sentinel at %s wants a password, in ?sentinel_password= or in "
                    "BFDEDUP_SENTINEL_PASSWORD",
                    sentinel);
    }
    bool ok = reply_is_array(reply, 2) && reply_is(reply->element[0], REDIS_REPLY_STRING) &&
              reply_is(reply->element[1], REDIS_REPLY_STRING) &&
              endpoint_set(master, reply->element[0]->str, reply->element[0]->len,
                           strtonum(reply->element[1]->str, 1, UINT16_MAX, NULL));
    return ok || refusal_explain(reply, sentinel, error);
}

static bool ask(struct link *link, const struct redis_address *address, struct endpoint *master,
                struct error *error) {
    struct pipeline pipeline = {0};
    pipeline_words(&pipeline, 0, "SENTINEL", "get-master-addr-by-name", address->master_name, NULL);
    struct command *question = pipeline_at(&pipeline, 0);
    bool ok =
        login_authenticate(link, &address->sentinel, error) && link_run(link, &pipeline, error);
    // Sentinels often share the servers' password.
    if (ok && reply_is_error(question->reply, "NOAUTH") &&
        login_authenticate(link, &address->server, error)) {
        command_reset(question);
        ok = link_run(link, &pipeline, error);
    }
    ok = ok && read_master(question->reply, endpoint_name(link_endpoint(link)).text,
                           address->master_name, master, error);
    pipeline_free(&pipeline);
    return ok;
}

bool sentinel_find_master(const struct redis_address *address, size_t index, struct dialer *dialer,
                          struct endpoint *master, struct error *error) {
    struct link *link = link_open(&address->endpoints[index], dialer, error);
    bool ok = link && ask(link, address, master, error);
    link_close(link);
    return ok;
}

static bool is_text(const redisReply *reply, const char *text) {
    return reply_is(reply, REDIS_REPLY_STRING) && span_equal(reply_span(reply), span_of(text));
}

// The reply to HELLO is names and values in turn. NULL if it has no role.
static const redisReply *role_in_greeting(const redisReply *reply) {
    for (size_t i = 0; reply_is_array(reply, i + 2); i += 2) {
        if (is_text(reply->element[i], "role")) {
            return reply->element[i + 1];
        }
    }
    return NULL;
}

// HELLO comes first because no ACL can deny it, while -@dangerous denies ROLE and INFO.
bool sentinel_confirm_master(struct link *link, struct error *error) {
    struct pipeline pipeline = {0};
    pipeline_words(&pipeline, 0, "HELLO", "2", NULL);
    bool ok = link_run(link, &pipeline, error);
    const redisReply *role = role_in_greeting(pipeline_at(&pipeline, 0)->reply);
    if (ok && !role) {
        pipeline_clear(&pipeline);
        pipeline_words(&pipeline, 0, "ROLE", NULL);
        ok = link_run(link, &pipeline, error);
        const redisReply *reply = pipeline_at(&pipeline, 0)->reply;
        role = reply_is_array(reply, 1) ? reply->element[0] : NULL;
    }
    if (role && !is_text(role, "master")) {
        ok = fail_as(error, ERROR_TRANSIENT,
                     "a sentinel names %s as the master, but it is a replica",
                     endpoint_name(link_endpoint(link)).text);
    }
    pipeline_free(&pipeline);
    return ok;
}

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
