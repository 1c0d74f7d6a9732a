// Takes a pipeline to the nodes, in rounds of one trip to each node that has work. A further round
// sends what was redirected, and so did not run.
#include "redis/parts.h"

#include <openssl/ssl.h>

#define MAX_REDIRECTS 5

#define REPLICA_WAIT_MS "2000"

struct redis_client *redis_open(const struct redis_options *options, struct error *error) {
    struct redis_client *client = allocate(1, sizeof *client);
    client->options = *options;
    if (!redis_address_parse(options, &client->address, error) || !tls_set_up(client, error)) {
        redis_close(client);
        return NULL;
    }
    if (client->address.master_name) {
        buffer_printf(&client->place, "master '%s'", client->address.master_name);
    }
    return client;
}

void redis_close(struct redis_client *client) {
    buffer_free(&client->place);
    buffer_free(&client->links);
    pipeline_free(&client->askings);
    pipeline_free(&client->waits);
    cluster_free(&client->cluster);
    SSL_CTX_free(client->tls);
    free(client->address.text);
    free(client);
}

const char *redis_place(const struct redis_client *client) {
    return client->place.data ? client->place.data : client->address.endpoints[0].name;
}

// Hands each unanswered command to its node's link. False if a node is down: it is tried once a
// round, and the other nodes still get their commands.
static bool queue_commands(struct redis_client *client, const struct pipeline *pipeline,
                           struct error *error) {
    client->round++;
    client->links.size = 0;
    pipeline_clear(&client->askings);
    bool ok = true;
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        const struct command *command = pipeline_at(pipeline, i);
        struct node *node = &client->cluster.nodes[command->node];
        if (command->is_answered) {
            continue;
        }
        if (node->last_round != client->round && topology_link(client, command->node, error)) {
            buffer_append(&client->links, &node->link, sizeof(struct link *));
        }
        node->last_round = client->round;
        if (!node->link) {
            ok = false;
            continue;
        }
        if (command->needs_asking) {
            pipeline_begin(&client->askings, command->slot, WORDS("ASKING"));
            link_queue(node->link, &client->askings, pipeline_count(&client->askings) - 1);
        }
        link_queue(node->link, pipeline, i);
    }
    return ok;
}

// Whether the reply is one that a change of master, or a little time, will mend.
static bool is_passing(const struct redis_client *client, const redisReply *reply) {
    if (!reply_is(reply, REDIS_REPLY_ERROR)) {
        return false;
    }
    bool may_fail_over = client->has_written || client->is_cluster || client->address.master_name;
    bool is_from_replica =
        reply_is_error(reply, "READONLY") || reply_is_error(reply, "ERR WAIT cannot be used with");
    return refusal_is_passing(reply) || (may_fail_over && is_from_replica);
}

static bool is_acknowledged(const struct redis_client *client, const redisReply *reply,
                            const char *server, struct error *error) {
    if (reply_is(reply, REDIS_REPLY_INTEGER)) {
        return reply->integer >= client->options.replica_count ||
               fail_as(error, ERROR_TRANSIENT,
                       "%lld replicas acknowledged a write, and --wait asks for %u", reply->integer,
                       client->options.replica_count);
    }
    refusal_explain(reply, server, error);
    if (is_passing(client, reply)) {
        error->kind = ERROR_TRANSIENT;
        return false;
    }
    return error_append(error, "; --wait needs the command WAIT");
}

// Sends the commands that have no answer yet.
static bool exchange(struct redis_client *client, struct pipeline *pipeline, struct error *error) {
    bool ok = queue_commands(client, pipeline, error);
    struct link **links = (struct link **)client->links.data;
    size_t count = client->links.size / sizeof(struct link *);
    if (!pipeline->needs_replicas || client->options.replica_count == 0 || count == 0) {
        return links_exchange(links, count, error) && ok;
    }
    // WAIT covers what went before it on the same connection.
    pipeline_clear(&client->waits);
    for (size_t i = 0; i < count; i++) {
        pipeline_begin(&client->waits, 0, WORDS("WAIT"));
        pipeline_number(&client->waits, client->options.replica_count);
        pipeline_text(&client->waits, REPLICA_WAIT_MS);
        link_queue(links[i], &client->waits, i);
    }
    if (!links_exchange(links, count, error) || !ok) {
        ok = error_append(error, " during a write that replicas must acknowledge (--wait)");
    }
    for (size_t i = 0; ok && i < count; i++) {
        const redisReply *reply = pipeline_at(&client->waits, i)->reply;
        ok = is_acknowledged(client, reply, link_name(links[i]), error);
    }
    // A write that the replicas may lack is as good as unanswered.
    for (size_t i = 0; !ok && i < pipeline_count(pipeline); i++) {
        command_reset(pipeline_at(pipeline, i));
    }
    return ok;
}

// Marks as unanswered the commands that were redirected, or refused for the time being. False if
// any must wait for a later attempt.
static bool review(struct redis_client *client, struct pipeline *pipeline, bool *needs_more,
                   struct error *error) {
    bool ok = true;
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        struct command *command = pipeline_at(pipeline, i);
        const redisReply *reply = command->reply;
        bool is_redirect = reply_is_error(reply, "MOVED") || reply_is_error(reply, "ASK");
        if (is_redirect && cluster_redirect(&client->cluster, command)) {
            client->is_cluster = *needs_more = true;
            command_reset(command);
        } else if (is_redirect || is_passing(client, reply)) {
            ok = redis_unexpected(client, command, error);
            error->kind = ERROR_TRANSIENT;
            command_reset(command);
        }
    }
    return ok;
}

// Without ASKING, the keys that have moved cannot be reached until all of their slot has.
static bool check_askings(const struct redis_client *client, struct error *error) {
    for (size_t i = 0; i < pipeline_count(&client->askings); i++) {
        const struct command *asking = pipeline_at(&client->askings, i);
        if (reply_is(asking->reply, REDIS_REPLY_ERROR)) {
            return fail_as(error, ERROR_TRANSIENT,
                           "slot %u of the Cluster is moving, and following it needs the command "
                           "ASKING, which was refused (%.200s)",
                           asking->slot, asking->reply->str);
        }
    }
    return true;
}

static bool run_rounds(struct redis_client *client, struct pipeline *pipeline,
                       struct error *error) {
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        struct command *command = pipeline_at(pipeline, i);
        command->node = client->cluster.slot_owners[command->slot];
    }
    for (int round = 0; round <= MAX_REDIRECTS; round++) {
        bool needs_more = false;
        bool was_exchanged = exchange(client, pipeline, error);
        if (!review(client, pipeline, &needs_more, error) || !was_exchanged) {
            return false;
        }
        if (!needs_more) {
            return true;
        }
        if (!check_askings(client, error)) {
            return false;
        }
    }
    return fail_as(error, ERROR_TRANSIENT, "the nodes of the Cluster disagree on a slot");
}

bool redis_run(struct redis_client *client, struct pipeline *pipeline, struct error *error) {
    bool ok = topology_refresh(client, error) && run_rounds(client, pipeline, error);
    client->is_current = ok;
    if (ok && pipeline->needs_replicas) {
        client->has_written |= !reply_is(pipeline_at(pipeline, 0)->reply, REDIS_REPLY_ERROR);
    }
    return ok;
}

bool redis_unexpected(const struct redis_client *client, const struct command *command,
                      struct error *error) {
    const char *server = client->cluster.nodes[command->node].endpoint.name;
    return refusal_explain(command->reply, server, error);
}

bool redis_queue_for_masters(struct redis_client *client, struct pipeline *pipeline,
                             const char *const *words, struct error *error) {
    if (!topology_refresh(client, error)) {
        return false;
    }
    const struct cluster *cluster = &client->cluster;
    bool *is_listed = allocate(cluster->node_count, sizeof *is_listed);
    for (uint16_t slot = 0; slot < SLOT_COUNT; slot++) {
        if (!is_listed[cluster->slot_owners[slot]]) {
            is_listed[cluster->slot_owners[slot]] = true;
            pipeline_begin(pipeline, slot, words);
        }
    }
    free(is_listed);
    return true;
}

bool redis_is_absent(const struct redis_client *client) {
    return client->refresh_count > 0 && client->contact == CONTACT_NONE;
}
