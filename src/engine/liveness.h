// Whether a worker still lives. On the same machine that is known at once, and for certain;
// elsewhere only its lease can tell.
#pragma once

#include "base/clock.h"
#include "journal/replay.h"

#define LEASE (10 * SECOND)

enum liveness {
    LIVENESS_UNKNOWN,
    LIVENESS_ALIVE,
    LIVENESS_DEAD,
};

struct owner {
    uint64_t id; // this worker's name in the journal
    enum liveness (*liveness_of)(uint64_t id);
};

// If it `signs_in`, other processes of this machine can tell when it has ended.
struct owner owner_of_this_process(bool signs_in);

// The one test of whether a worker's claims may be voided.
bool owner_takes_for_dead(const struct owner *owner, const struct worker_state *worker,
                          int64_t now);
