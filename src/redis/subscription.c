#include "redis/subscription.h"

#include "base/memory.h"
#include "redis/refusal.h"

#include <stdlib.h>

static bool subscribe(struct link *link, const char *channel, struct error *error) {
    struct pipeline pipeline = {0};
    pipeline_words(&pipeline, 0, "SUBSCRIBE", channel, NULL);
    bool ok = link_run(link, &pipeline, error);
    const redisReply *reply = pipeline_at(&pipeline, 0)->reply;
    ok = ok && (reply_is_array(reply, 3) ||
                refusal_explain(reply, endpoint_name(link_endpoint(link)).text, error));
    pipeline_free(&pipeline);
    return ok;
}

static uint16_t master_of(const struct subscription *subscription,
                          const struct topology *topology) {
    return topology->cluster.slot_owners[subscription->slot];
}

// The old link closes last, so that a server that has both never counts none.
static bool renew(struct subscription *subscription, struct topology *topology,
                  struct error *error) {
    uint16_t master = master_of(subscription, topology);
    subscription->companion = topology->cluster.nodes[master].link_serial;
    struct link *link = topology_open(topology, master, error);
    if (link && !subscribe(link, subscription->channel, error)) {
        link_close(link);
        link = NULL;
    }
    link_close(subscription->link);
    subscription->link = link;
    return link != NULL;
}

bool subscription_start(struct subscription *subscription, struct topology *topology, uint16_t slot,
                        const char *channel, struct error *error) {
    subscription_end(subscription);
    subscription->slot = slot;
    subscription->channel = copy_text(channel, strlen(channel));
    if (!topology_link(topology, master_of(subscription, topology), error) ||
        !renew(subscription, topology, error)) {
        subscription_end(subscription);
    }
    return subscription->link != NULL;
}

bool subscription_follow(struct subscription *subscription, struct topology *topology,
                         struct error *error) {
    if (!subscription->channel) {
        return true;
    }
    uint16_t master = master_of(subscription, topology);
    if (!topology_link(topology, master, error)) {
        return false;
    }
    if (subscription->companion != topology->cluster.nodes[master].link_serial) {
        renew(subscription, topology, &(struct error){0});
    }
    return true;
}

void subscription_end(struct subscription *subscription) {
    link_close(subscription->link);
    free(subscription->channel);
    *subscription = (struct subscription){0};
}
