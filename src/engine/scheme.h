// How the shards are asked about URLs. The journal works the same way above every scheme.
#pragma once

#include "engine/cache.h"
#include "engine/work.h"

enum presence {
    URL_ABSENT,
    URL_FORGOTTEN,
    URL_KNOWN,
    URL_KNOWN_EARLIER, // only for TASK_INSERT: by an epoch that ends before a new window would
    URL_BUSY,          // these two only from the journal
    URL_OWN,
};

struct query {
    enum task task;
    const struct work *work;
    uint32_t *lines; // to look up, in order; the list may be used up
    size_t count;
    uint8_t *presences; // for each line of the work
    int64_t now;
};

struct scheme_operations {
    head_decoder *decode_head;
    // Sets the presences; or `is_stale`, if a part was not as the cache's heads say.
    bool (*look_up)(struct cache *cache, const struct query *query, bool *is_stale,
                    struct error *error);
};

// Layers that grow, which folds fill.
extern const struct scheme_operations blocked_scheme;

// One bitmap that others write to as well, so a line's bits are set as it is settled.
extern const struct scheme_operations simplehash_scheme;
