// Takes a pipeline to the nodes, in rounds of one trip to each node that has work. A further round
// sends what did not run: it was redirected, or the node lacked its script.
#pragma once

#include "redis/topology.h"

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
