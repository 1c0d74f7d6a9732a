#include "redis/client.h"

#include "base/memory.h"
#include "redis/topology.h"

#include <stdlib.h>

// Takes a pipeline to the nodes, in rounds of one trip to each node that has work. A further round
// sends what did not run: it was redirected, or the node lacked its script.

// The buffers are kept between pipelines, so that a small one allocates only its replies.
struct rounds {
    struct topology *topology;
    unsigned replica_count;
    bool has_written;
    struct buffer routes;    // of struct redirect, by command
    struct buffer links;     // of struct link *: those that this round uses
    struct buffer by_node;   // of struct node_use
    struct pipeline askings; // one ASKING for each command that needs it
    struct pipeline waits;   // one WAIT for each link
};

// Before the first round: sends each command to the owner of its slot.
void rounds_begin(struct rounds *rounds, const struct pipeline *pipeline);

// Sends the commands that have no answer. Sets *needs_more if some are left for another round.
// After a failure, the commands that are marked as answered still hold good.
bool rounds_next(struct rounds *rounds, struct pipeline *pipeline, bool *needs_more,
                 struct error *error);

void rounds_free(struct rounds *rounds);

#define REPLICA_WAIT_MS 2000

struct node_use {
    bool is_tried;
    struct link *link; // NULL if the node is down
};

static struct redirect *route_at(const struct rounds *rounds, size_t index) {
    return (struct redirect *)rounds->routes.data + index;
}

static struct link **link_at(const struct rounds *rounds, size_t index) {
    return (struct link **)rounds->links.data + index;
}

static size_t link_count(const struct rounds *rounds) {
    return rounds->links.size / sizeof(struct link *);
}

void rounds_begin(struct rounds *rounds, const struct pipeline *pipeline) {
    rounds->routes.size = 0;
    buffer_reserve(&rounds->links, 0); // never NULL
    buffer_extend(&rounds->routes, pipeline_count(pipeline) * sizeof(struct redirect));
    const uint16_t *owners = rounds->topology->cluster.slot_owners;
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        *route_at(rounds, i) = (struct redirect){.node = owners[pipeline_at(pipeline, i)->slot]};
    }
}

// A node that is down is tried once a round.
static struct link *use_node(struct rounds *rounds, uint16_t node, struct error *error) {
    struct node_use *use = (struct node_use *)rounds->by_node.data + node;
    if (!use->is_tried) {
        *use = (struct node_use){true, topology_link(rounds->topology, node, error)};
        if (use->link) {
            buffer_append(&rounds->links, &use->link, sizeof(struct link *));
        }
    }
    return use->link;
}

// False if a node is down; the others still get their share.
static bool queue_commands(struct rounds *rounds, const struct pipeline *pipeline,
                           struct error *error) {
    size_t size = rounds->topology->cluster.node_count * sizeof(struct node_use);
    rounds->links.size = rounds->by_node.size = 0;
    memset(buffer_extend(&rounds->by_node, size), 0, size);
    pipeline_clear(&rounds->askings);

    bool ok = true;
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        if (pipeline_at(pipeline, i)->is_answered) {
            continue;
        }
        struct link *link = use_node(rounds, route_at(rounds, i)->node, error);
        if (!link) {
            ok = false;
            continue;
        }
        if (route_at(rounds, i)->is_temporary) {
            pipeline_begin(&rounds->askings, 0, "ASKING", 0);
            link_queue(link, &rounds->askings, pipeline_count(&rounds->askings) - 1);
        }
        link_queue(link, pipeline, i);
    }
    return ok;
}

// WAIT covers what went before it on the same connection.
static void queue_waits(struct rounds *rounds) {
    pipeline_clear(&rounds->waits);
    for (size_t i = 0; i < link_count(rounds); i++) {
        pipeline_begin(&rounds->waits, 0, "WAIT", 2);
        pipeline_number(&rounds->waits, rounds->replica_count);
        pipeline_number(&rounds->waits, REPLICA_WAIT_MS);
        link_queue(*link_at(rounds, i), &rounds->waits, i);
    }
}

// Whether the reply is one that a change of master, or a little time, will mend.
static bool is_passing(const struct rounds *rounds, const redisReply *reply) {
    const struct topology *topology = rounds->topology;
    bool may_fail_over =
        rounds->has_written || topology->is_cluster || topology->address->master_name;
    bool is_from_replica =
        reply_is_error(reply, "READONLY") || reply_is_error(reply, "ERR WAIT cannot be used with");
    return refusal_is_passing(reply) || (may_fail_over && is_from_replica);
}

static bool is_acknowledged(const struct rounds *rounds, size_t index, struct error *error) {
    const redisReply *reply = pipeline_at(&rounds->waits, index)->reply;
    if (reply_is(reply, REDIS_REPLY_INTEGER)) {
        return reply->integer >= rounds->replica_count ||
               fail_as(error, ERROR_TRANSIENT,
                       "%lld replicas acknowledged a write, and --wait asks for %u", reply->integer,
                       rounds->replica_count);
    }
    struct endpoint_name server = endpoint_name(link_endpoint(*link_at(rounds, index)));
    if (is_passing(rounds, reply)) {
        return refusal_not_ready(reply, server.text, error);
    }
    refusal_explain(reply, server.text, error);
    return error_append(error, "; --wait needs the command WAIT");
}

static bool exchange(struct rounds *rounds, struct pipeline *pipeline, struct error *error) {
    bool ok = queue_commands(rounds, pipeline, error);
    if (!pipeline->needs_replicas || rounds->replica_count == 0 || link_count(rounds) == 0) {
        return links_exchange(link_at(rounds, 0), link_count(rounds), error) && ok;
    }
    queue_waits(rounds);
    if (!links_exchange(link_at(rounds, 0), link_count(rounds), error) || !ok) {
        ok = error_append(error, " during a write that replicas must acknowledge (--wait)");
    }
    for (size_t i = 0; ok && i < link_count(rounds); i++) {
        ok = is_acknowledged(rounds, i, error);
    }
    // A write that the replicas may lack is as good as unanswered.
    for (size_t i = 0; !ok && i < pipeline_count(pipeline); i++) {
        command_reset(pipeline_at(pipeline, i));
    }
    return ok;
}

// The reads behind a script that did not run must see its writes.
static void repeat_reads_after(struct pipeline *pipeline, size_t index) {
    uint16_t slot = pipeline_at(pipeline, index)->slot;
    for (size_t i = index + 1; i < pipeline_count(pipeline); i++) {
        struct command *command = pipeline_at(pipeline, i);
        // One that was refused too waits for its own review.
        if (command->is_repeatable && command->slot == slot &&
            !reply_is(command->reply, REDIS_REPLY_ERROR)) {
            command_reset(command);
        }
    }
}

// Takes back the answers that settle nothing. False if any must wait for a later attempt.
static bool review(struct rounds *rounds, struct pipeline *pipeline, bool *needs_more,
                   struct error *error) {
    struct cluster *cluster = &rounds->topology->cluster;
    bool ok = true;
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        struct command *command = pipeline_at(pipeline, i);
        const redisReply *reply = command->reply;
        if (!reply_is(reply, REDIS_REPLY_ERROR)) {
            continue;
        }
        struct redirect *route = route_at(rounds, i);
        bool is_redirect = reply_is_error(reply, "MOVED") || reply_is_error(reply, "ASK");
        if (script_needs_source(command)) {
            command->needs_source = *needs_more = true;
        } else if (is_redirect && cluster_learn_redirect(cluster, reply, route->node, route)) {
            rounds->topology->is_cluster = *needs_more = true;
        } else if (is_redirect || is_passing(rounds, reply)) {
            ok = refusal_not_ready(reply, endpoint_name(&cluster->nodes[route->node].endpoint).text,
                                   error);
        } else {
            continue;
        }
        command_reset(command);
        if (command->script) {
            repeat_reads_after(pipeline, i);
        }
    }
    return ok;
}

static bool has_met_replica(const struct pipeline *pipeline) {
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        if (reply_is_error(pipeline_at(pipeline, i)->reply, "READONLY")) {
            return true;
        }
    }
    return false;
}

bool rounds_next(struct rounds *rounds, struct pipeline *pipeline, bool *needs_more,
                 struct error *error) {
    *needs_more = false;
    bool was_exchanged = exchange(rounds, pipeline, error);
    bool ok = review(rounds, pipeline, needs_more, error) && was_exchanged;
    if (!rounds->has_written && ok && !*needs_more && pipeline->needs_replicas) {
        rounds->has_written = !has_met_replica(pipeline);
    }
    return ok;
}

void rounds_free(struct rounds *rounds) {
    buffer_free(&rounds->routes);
    buffer_free(&rounds->links);
    buffer_free(&rounds->by_node);
    pipeline_free(&rounds->askings);
    pipeline_free(&rounds->waits);
}

// The first, five redirects, and a script that is sent again.
#define MAX_ROUNDS 7

struct redis_client {
    struct topology topology;
    struct rounds rounds;
};

struct redis_client *redis_open(const struct redis_options *options, struct error *error) {
    struct dialer dialer = {.wait_policy = options->wait_policy};
    if (!tls_context_new(options->address, &options->tls, &dialer.tls, error)) {
        return NULL;
    }
    struct redis_client *client = allocate(1, sizeof *client);
    client->topology.address = options->address;
    client->topology.dialer = dialer;
    client->rounds.topology = &client->topology;
    client->rounds.replica_count = options->replica_count;
    return client;
}

void redis_close(struct redis_client *client) {
    rounds_free(&client->rounds);
    cluster_free(&client->topology.cluster);
    tls_context_free(client->topology.dialer.tls);
    free(client);
}

static bool run_rounds(struct redis_client *client, struct pipeline *pipeline,
                       struct error *error) {
    rounds_begin(&client->rounds, pipeline);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        bool needs_more;
        if (!rounds_next(&client->rounds, pipeline, &needs_more, error)) {
            return false;
        }
        if (!needs_more) {
            return true;
        }
    }
    return fail_as(error, ERROR_TRANSIENT, "the nodes of the Cluster disagree on a slot");
}

bool redis_run(struct redis_client *client, struct pipeline *pipeline, struct error *error) {
    client->topology.is_current =
        topology_refresh(&client->topology, error) && run_rounds(client, pipeline, error);
    return client->topology.is_current;
}

bool redis_unexpected(const struct redis_client *client, const struct command *command,
                      struct error *error) {
    const struct cluster *cluster = &client->topology.cluster;
    const struct node *node = &cluster->nodes[cluster->slot_owners[command->slot]];
    return refusal_explain(command->reply, endpoint_name(&node->endpoint).text, error);
}

bool redis_list_masters(struct redis_client *client, struct buffer *slots, struct error *error) {
    if (!topology_refresh(&client->topology, error)) {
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
    return client->topology.refresh_count > 0 && client->topology.dialer.contact == CONTACT_NONE;
}
