// Whose a claim is, and whether that process still exists. On the same host this is known at
// once, and for certain; elsewhere only the lease can tell.
#pragma once

#include "bloom/head.h"

enum liveness {
    LIVENESS_UNKNOWN,
    LIVENESS_ALIVE,
    LIVENESS_DEAD,
};

struct owner owner_of_this_process(void);

enum liveness owner_liveness(const struct owner *self, const struct owner *other);
