#include "redis/client.h"

#include "base/memory.h"
#include "redis/refusal.h"
#include "redis/round.h"

#include <stdlib.h>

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
