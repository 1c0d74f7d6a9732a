#include "redis/client.h"

#include "base/memory.h"
#include "redis/refusal.h"
#include "redis/topology.h"

#include <stdlib.h>

#define MAX_REDIRECTS 5
#define REPLICA_WAIT_MS 2000

// A port that hangs up this often before its first answer is not just flaky.
#define MAX_MUTE_ATTEMPTS 7

struct redis_client {
    struct topology topology;
    unsigned replica_count;
    bool has_written;
};

struct redis_client *redis_open(const struct redis_options *options, struct error *error) {
    const struct redis_address *address = options->address;
    bool has_tls_files = options->tls.authority || options->tls.certificate;
    if (has_tls_files && address->excludes_tls) {
        fail(error, "--cacert and --cert are for TLS, so the Redis address must be rediss://");
        return NULL;
    }
    SSL_CTX *tls = NULL;
    if ((address->uses_tls || has_tls_files) && !(tls = tls_context_new(&options->tls, error))) {
        return NULL;
    }
    struct redis_client *client = allocate(1, sizeof *client);
    client->topology.address = address;
    client->topology.link_options =
        (struct link_options){tls, address->endpoints[0].host, options->wait_policy};
    client->replica_count = options->replica_count;
    return client;
}

void redis_close(struct redis_client *client) {
    cluster_free(&client->topology.cluster);
    if (client->topology.link_options.tls) {
        tls_context_free(client->topology.link_options.tls);
    }
    free(client);
}

// At the start, a server that is not there is a mistake rather than an outage.
static bool connect_client(struct redis_client *client, struct error *error) {
    struct topology *topology = &client->topology;
    if (topology_refresh(topology, error)) {
        return true;
    }
    if (error->kind != ERROR_TRANSIENT || topology->has_spoken) {
        return false;
    }
    if (!topology->was_reached) {
        error->kind = ERROR_FATAL;
    } else if (topology->refresh_count >= MAX_MUTE_ATTEMPTS) {
        error->kind = ERROR_FATAL;
        error_append(error, topology->link_options.tls ? "; does it want a client certificate?"
                                                       : "; a TLS port takes rediss://");
    }
    return false;
}

static struct endpoint_name node_name(const struct redis_client *client, uint16_t node) {
    return endpoint_name(&client->topology.cluster.nodes[node].endpoint);
}

// One round trip to each node that has work.
struct round {
    struct topology *topology;
    struct link **links; // by node; NULL if unused or down
    bool *is_tried;
    size_t node_count;
    bool ok;
};

static struct round round_begin(struct topology *topology) {
    size_t count = topology->cluster.node_count;
    return (struct round){topology, allocate(count, sizeof(void *)), allocate(count, sizeof(bool)),
                          count, true};
}

static void round_queue(struct round *round, uint16_t node, const struct pipeline *pipeline,
                        size_t index, struct error *error) {
    if (!round->is_tried[node]) {
        round->is_tried[node] = true;
        round->links[node] = topology_link(round->topology, node, error);
        round->ok &= round->links[node] != NULL;
    }
    if (round->links[node]) {
        link_queue(round->links[node], pipeline, index);
    }
}

static bool round_finish(struct round *round, struct error *error) {
    size_t count = 0;
    for (size_t node = 0; node < round->node_count; node++) {
        if (round->links[node]) {
            round->links[count++] = round->links[node];
        }
    }
    bool ok = links_exchange(round->links, count, error) && round->ok;
    free(round->links);
    free(round->is_tried);
    return ok;
}

// Ends each node's share with WAIT, which covers what went before it on the same connection.
static void queue_waits(struct round *round, unsigned replica_count, struct pipeline *waits,
                        struct error *error) {
    for (size_t node = 0; node < round->node_count; node++) {
        if (round->links[node]) {
            pipeline_begin(waits, 0, "WAIT", 2);
            pipeline_number(waits, replica_count);
            pipeline_number(waits, REPLICA_WAIT_MS);
        }
    }
    for (size_t node = 0, index = 0; node < round->node_count; node++) {
        if (round->links[node]) {
            round_queue(round, (uint16_t)node, waits, index++, error);
        }
    }
}

static bool are_acknowledged(const struct redis_client *client, const struct pipeline *waits,
                             struct error *error) {
    for (size_t i = 0; i < pipeline_count(waits); i++) {
        const redisReply *reply = pipeline_at(waits, i)->reply;
        if (reply_is_error(reply, "NOPERM")) {
            return redis_unexpected(client, pipeline_at(waits, i), error);
        }
        long long count = reply_is(reply, REDIS_REPLY_INTEGER) ? reply->integer : 0;
        if (count < client->replica_count) {
            return fail_as(error, ERROR_TRANSIENT,
                           "%lld replicas acknowledged a write, and --wait asks for %u", count,
                           client->replica_count);
        }
    }
    return true;
}

// Sends every command that has no answer yet to the node that its route names.
static bool send_round(struct redis_client *client, struct pipeline *pipeline,
                       const struct redirect *routes, struct error *error) {
    struct round round = round_begin(&client->topology);
    struct pipeline asking = {0};
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        if (!pipeline_at(pipeline, i)->is_answered && routes[i].is_temporary) {
            pipeline_begin(&asking, 0, "ASKING", 0);
        }
    }
    for (size_t i = 0, asked = 0; i < pipeline_count(pipeline); i++) {
        if (!pipeline_at(pipeline, i)->is_answered) {
            if (routes[i].is_temporary) {
                round_queue(&round, routes[i].node, &asking, asked++, error);
            }
            round_queue(&round, routes[i].node, pipeline, i, error);
        }
    }
    struct pipeline waits = {0};
    if (pipeline->needs_replicas && client->replica_count > 0) {
        queue_waits(&round, client->replica_count, &waits, error);
    }
    bool ok = round_finish(&round, error);
    if (!ok && pipeline_count(&waits) > 0) {
        error_append(error, " during a write that replicas must acknowledge (--wait)");
    }
    ok = ok && are_acknowledged(client, &waits, error);
    // A write that the replicas may lack is as good as unanswered.
    for (size_t i = 0; !ok && pipeline_count(&waits) > 0 && i < pipeline_count(pipeline); i++) {
        command_reset(pipeline_at(pipeline, i));
    }
    pipeline_free(&asking);
    pipeline_free(&waits);
    return ok;
}

// Whether the reply is one that a change of master, or a little time, will mend.
static bool is_passing(const struct redis_client *client, const redisReply *reply) {
    bool may_fail_over =
        client->has_written || client->topology.is_cluster || client->topology.address->master_name;
    return refusal_is_passing(reply) || (may_fail_over && reply_is_error(reply, "READONLY"));
}

// Takes back the answers that settle nothing. False if any must wait for a later attempt.
static bool review_round(struct redis_client *client, struct pipeline *pipeline,
                         struct redirect *routes, bool *has_redirects, struct error *error) {
    bool ok = true;
    *has_redirects = false;
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        struct command *command = pipeline_at(pipeline, i);
        const redisReply *reply = command->reply;
        if (!reply_is(reply, REDIS_REPLY_ERROR)) {
            continue;
        }
        bool is_redirect = reply_is_error(reply, "MOVED") || reply_is_error(reply, "ASK");
        if (is_redirect &&
            cluster_learn_redirect(&client->topology.cluster, reply, routes[i].node, &routes[i])) {
            client->topology.is_cluster = *has_redirects = true;
        } else if (is_redirect || is_passing(client, reply)) {
            ok = fail_as(error, ERROR_TRANSIENT, "Redis at %s is not ready (%.200s)",
                         node_name(client, routes[i].node).text, reply->str);
        } else {
            continue;
        }
        command_reset(command);
    }
    return ok;
}

static bool follow_routes(struct redis_client *client, struct pipeline *pipeline,
                          struct redirect *routes, struct error *error) {
    for (int hops = 0; hops <= MAX_REDIRECTS; hops++) {
        bool has_redirects;
        bool was_sent = send_round(client, pipeline, routes, error);
        if (!review_round(client, pipeline, routes, &has_redirects, error) || !was_sent) {
            return false;
        }
        if (!has_redirects) {
            return true;
        }
    }
    return fail_as(error, ERROR_TRANSIENT, "the nodes of the Cluster disagree on a slot");
}

bool redis_run(struct redis_client *client, struct pipeline *pipeline, struct error *error) {
    if (!connect_client(client, error)) {
        return false;
    }
    struct redirect *routes = allocate(pipeline_count(pipeline), sizeof *routes);
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        routes[i].node = client->topology.cluster.slot_owners[pipeline_at(pipeline, i)->slot];
    }
    bool ok = follow_routes(client, pipeline, routes, error);
    free(routes);
    client->topology.is_current = ok;
    client->has_written |= ok && pipeline->needs_replicas;
    return ok;
}

bool redis_unexpected(const struct redis_client *client, const struct command *command,
                      struct error *error) {
    uint16_t node = client->topology.cluster.slot_owners[command->slot];
    return refusal_explain(command->reply, node_name(client, node).text, error);
}

bool redis_list_masters(struct redis_client *client, struct buffer *slots, struct error *error) {
    if (!connect_client(client, error)) {
        return false;
    }
    const struct cluster *cluster = &client->topology.cluster;
    bool *is_listed = allocate(cluster->node_count, sizeof *is_listed);
    for (uint16_t slot = 0; slot < SLOT_COUNT; slot++) {
        if (!is_listed[cluster->slot_owners[slot]]) {
            is_listed[cluster->slot_owners[slot]] = true;
            buffer_append(slots, &slot, sizeof slot);
        }
    }
    free(is_listed);
    return true;
}

bool redis_is_absent(const struct redis_client *client) {
    return client->topology.refresh_count > 0 && !client->topology.was_reached;
}
