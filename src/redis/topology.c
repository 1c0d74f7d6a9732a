// Finds the servers behind an address, which are one, a Sentinel's master or a Cluster; knows which
// of them serves which key; and keeps a link to each.
//
// After any failure the client looks again: it asks the sentinels for the master, or any node that
// it knows for the Cluster's slots. In between, redirects keep the table of slots current.
#include "redis/parts.h"

#include <bsd/stdlib.h>
#include <stdio.h>

#define MAX_NODES 4096

// A port that hangs up this often before its first answer is not just flaky.
#define MAX_MUTE_ATTEMPTS 7

// CRC-16/XMODEM, a byte at a time.
static uint16_t crc16(const char *start, const char *end) {
    unsigned crc = 0;
    for (const char *byte = start; byte < end; byte++) {
        unsigned top = (crc >> 8 ^ (unsigned char)*byte) & 0xff;
        top ^= top >> 4;
        crc = (crc << 8 ^ top << 12 ^ top << 5 ^ top) & 0xffff;
    }
    return (uint16_t)crc;
}

uint16_t key_slot(const char *key) {
    const char *open = strchr(key, '{');
    const char *close = open ? strchr(open, '}') : NULL;
    bool has_tag = close && close > open + 1;
    return (has_tag ? crc16(open + 1, close) : crc16(key, key + strlen(key))) % SLOT_COUNT;
}

uint16_t cluster_node(struct cluster *cluster, const struct endpoint *endpoint) {
    for (size_t i = 0; i < cluster->node_count; i++) {
        if (strcmp(cluster->nodes[i].endpoint.name, endpoint->name) == 0) {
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
        !endpoint_set(&endpoint, host, port)) {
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
    return announced_node(cluster, reply_span(entry->element[0]), entry->element[1]->integer, from,
                          node);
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

bool cluster_redirect(struct cluster *cluster, struct command *command) {
    const char *text = command->reply->str; // such as "MOVED 3300 host:6379"
    char *end;
    long slot = strtol(text + strcspn(text, " "), &end, 10);
    if (*end != ' ' || slot < 0 || slot >= SLOT_COUNT) {
        return false;
    }
    const char *host = end + 1;
    const char *colon = memrchr(host, ':', strcspn(host, " "));
    if (!colon || !announced_node(cluster, (struct span){host, (size_t)(colon - host)},
                                  strtoll(colon + 1, NULL, 10), command->node, &command->node)) {
        return false;
    }
    command->needs_asking = reply_is_error(command->reply, "ASK");
    if (!command->needs_asking) {
        cluster->slot_owners[slot] = command->node;
    }
    return true;
}

static void disconnect(struct cluster *cluster) {
    for (size_t i = 0; i < cluster->node_count; i++) {
        link_close(cluster->nodes[i].link);
        cluster->nodes[i].link = NULL;
    }
}

void cluster_free(struct cluster *cluster) {
    disconnect(cluster);
    free(cluster->nodes);
}

// Whether the reply would be the same to any command: the server is not ready, or is protected.
static bool turns_clients_away(const redisReply *reply) {
    return refusal_is_passing(reply) || reply_is_error(reply, "DENIED");
}

// Any other refusal is never quoted: an "unknown command" error repeats the arguments.
static bool authenticate(struct link *link, const struct credentials *credentials,
                         struct error *error) {
    const char *user = credentials->user;
    if (!user && !credentials->password) {
        return true;
    }
    const char *password = credentials->password ? credentials->password : "";
    const redisReply *reply =
        link_ask(link, user ? WORDS("AUTH", user, password) : WORDS("AUTH", password), error);
    if (!reply || reply_is(reply, REDIS_REPLY_STATUS)) {
        return reply != NULL;
    }
    if (turns_clients_away(reply)) {
        return refusal_explain(reply, link_name(link), error);
    }
    if (reply_is_error(reply, "ERR AUTH")) {
        return credentials->is_ambient ||
               fail(error, "Redis at %s has no password, but the address gives one",
                    link_name(link));
    }
    return fail(error, "authentication failed at %s: wrong user or password", link_name(link));
}

// This waits for the reply: commands sent behind a failed SELECT would run in database 0.
static bool select_database(struct link *link, unsigned database, struct error *error) {
    if (database == 0) {
        return true;
    }
    char number[16];
    snprintf(number, sizeof number, "%u", database);
    const redisReply *reply = link_ask(link, WORDS("SELECT", number), error);
    if (!reply || reply_is(reply, REDIS_REPLY_STATUS)) {
        return reply != NULL;
    }
    refusal_explain(reply, link_name(link), error);
    return error_append(error, " when selecting database %u", database);
}

struct link *topology_link(struct redis_client *client, uint16_t index, struct error *error) {
    struct node *node = &client->cluster.nodes[index];
    if (link_is_usable(node->link)) {
        return node->link;
    }
    link_close(node->link);
    node->link = link_open(client, &node->endpoint, error);
    if (node->link && (!authenticate(node->link, &client->address.server, error) ||
                       !select_database(node->link, client->address.database, error))) {
        if (link_is_usable(node->link)) { // so the login was answered
            client->contact = CONTACT_REDIS;
        }
        link_close(node->link);
        node->link = NULL;
    }
    return node->link;
}

static bool ask_for_slots(struct redis_client *client, uint16_t node, struct error *error) {
    struct link *link = topology_link(client, node, error);
    const redisReply *reply = link ? link_ask(link, WORDS("CLUSTER", "SLOTS"), error) : NULL;
    if (!reply) {
        return false;
    }
    client->contact = CONTACT_REDIS;
    if (turns_clients_away(reply) || reply_is_error(reply, "NOAUTH")) {
        return refusal_explain(reply, link_name(link), error);
    }
    // This node serves whatever the reply leaves out. A Cluster that denies us CLUSTER SLOTS
    // then shows its slots through MOVED.
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        client->cluster.slot_owners[slot] = node;
    }
    client->is_cluster |= cluster_learn_slots(&client->cluster, reply, node);
    return true;
}

static bool ask_for_master(struct link *sentinel, const struct redis_address *address,
                           struct endpoint *master, struct error *error) {
    const char *const *question =
        WORDS("SENTINEL", "get-master-addr-by-name", address->master_name);
    if (!authenticate(sentinel, &address->sentinel, error)) {
        return false;
    }
    const redisReply *reply = link_ask(sentinel, question, error);
    bool wants_password = reply_is_error(reply, "NOAUTH");
    // Sentinels often share the servers' password.
    if (wants_password && authenticate(sentinel, &address->server, error)) {
        reply = link_ask(sentinel, question, error);
        wants_password = reply_is_error(reply, "NOAUTH");
    }
    if (wants_password) {
        return fail(error,
                    "the sentinel at %s wants a password, in ?sentinel_password= or in "
                    "BFDEDUP_SENTINEL_PASSWORD",
                    link_name(sentinel));
    }
    if (!reply) {
        return false;
    }
    if (reply_is(reply, REDIS_REPLY_NIL)) {
        return fail(error, "the sentinel at %s knows no master named '%s'", link_name(sentinel),
                    address->master_name);
    }
    bool ok = reply_is_array(reply, 2) && reply_is(reply->element[0], REDIS_REPLY_STRING) &&
              endpoint_set(master, reply_span(reply->element[0]),
                           strtonum(reply_span(reply->element[1]).data, 1, UINT16_MAX, NULL));
    return ok || refusal_explain(reply, link_name(sentinel), error);
}

// A sentinel that has missed a failover names a replica, whose data may be old. A server that will
// not tell its role is believed. HELLO comes first, since no ACL can deny it.
static bool confirm_master(struct link *link, struct error *error) {
    const redisReply *role = NULL;
    const redisReply *reply = link_ask(link, WORDS("HELLO", "2"), error);
    for (size_t i = 0; reply_is_array(reply, i + 2); i += 2) { // names and values in turn
        if (span_equal(reply_span(reply->element[i]), span_of("role"))) {
            role = reply->element[i + 1];
        }
    }
    if (reply && !role) {
        reply = link_ask(link, WORDS("ROLE"), error);
        role = reply_is_array(reply, 1) ? reply->element[0] : NULL;
    }
    if (role && !span_equal(reply_span(role), span_of("master"))) {
        return fail_as(error, ERROR_TRANSIENT,
                       "a sentinel names %s as the master, but it is a replica", link_name(link));
    }
    return reply != NULL;
}

static bool ask_sentinel(struct redis_client *client, uint16_t index, struct error *error) {
    struct endpoint master;
    struct link *sentinel = link_open(client, &client->address.endpoints[index], error);
    bool is_told = sentinel && ask_for_master(sentinel, &client->address, &master, error);
    link_close(sentinel);
    if (!is_told) {
        return false;
    }
    client->contact = CONTACT_REDIS;
    uint16_t node = cluster_node(&client->cluster, &master);
    struct link *link = topology_link(client, node, error);
    return link && confirm_master(link, error) && ask_for_slots(client, node, error);
}

// Asks each node of a Cluster, each sentinel or the one server, until one tells. It starts
// somewhere else each time, so that one with an old view cannot hold us back.
static bool discover(struct redis_client *client, struct error *error) {
    const struct redis_address *address = &client->address;
    struct cluster *cluster = &client->cluster;
    if (!client->is_cluster) {
        disconnect(cluster); // the same address may lead to another server by now
    }
    if (!client->is_cluster && !address->master_name) {
        return ask_for_slots(client, cluster_node(cluster, &address->endpoints[0]), error);
    }
    size_t count = client->is_cluster ? cluster->node_count : address->endpoint_count;
    for (size_t i = 0; i < count; i++) {
        uint16_t index = (uint16_t)((client->refresh_count + i) % count);
        struct error attempt;
        if ((client->is_cluster ? ask_for_slots : ask_sentinel)(client, index, &attempt)) {
            return true;
        }
        // A refusal says more than a server that is down.
        if (i == 0 || error->kind == ERROR_TRANSIENT) {
            *error = attempt;
        }
    }
    return false;
}

// For a port that accepts connections, and has ended each one without a word.
static void explain_hanging_up(struct redis_client *client, struct error *error) {
    const struct endpoint *server = &client->address.endpoints[0];
    struct link *link = link_open(client, server, &(struct error){0});
    if (link && link_ask(link, WORDS("PING"), &(struct error){0})) {
        fail(error,
             "%s answers PING but hangs up on %s, as a proxy such as twemproxy does; "
             "name the Redis server itself",
             link_name(link),
             client->address.database ? "SELECT or CLUSTER SLOTS" : "CLUSTER SLOTS");
    } else {
        error->kind = ERROR_FATAL;
        error_append(error, client->tls ? "; does it want a client certificate?"
                                        : "; a TLS port takes rediss://");
    }
    link_close(link);
}

bool topology_refresh(struct redis_client *client, struct error *error) {
    // Where a connection has closed, the sentinels may name another master by now.
    if (client->is_current && !client->is_cluster) {
        const struct cluster *cluster = &client->cluster;
        client->is_current = link_is_usable(cluster->nodes[cluster->slot_owners[0]].link);
    }
    if (client->is_current) {
        return true;
    }
    client->is_current = discover(client, error);
    client->refresh_count++;
    if (client->is_current || error->kind != ERROR_TRANSIENT) {
        return client->is_current;
    }
    if (client->contact < CONTACT_LINK) {
        error->kind = ERROR_FATAL;
    } else if (client->contact == CONTACT_LINK && client->refresh_count >= MAX_MUTE_ATTEMPTS) {
        explain_hanging_up(client, error);
    }
    return false;
}
