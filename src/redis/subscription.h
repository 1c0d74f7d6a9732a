// A second connection that only stays subscribed to a channel. The server drops it when this
// process dies, so PUBSUB NUMSUB tells others whether the process lives.
#pragma once

#include "redis/topology.h"

// All zero is no subscription.
struct subscription {
    char *channel;
    uint16_t slot;
    struct link *link;  // NULL if the last attempt failed
    uint64_t companion; // the serial number of the working link at that attempt
};

// Subscribes at the master of the slot, in place of any earlier subscription.
bool subscription_start(struct subscription *subscription, struct topology *topology, uint16_t slot,
                        const char *channel, struct error *error);

// Subscribes again if the working link to that master is not the one that it was. False only if
// there is no working link.
bool subscription_follow(struct subscription *subscription, struct topology *topology,
                         struct error *error);

void subscription_end(struct subscription *subscription);
