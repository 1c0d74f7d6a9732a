// A scheme is a way to keep URLs in the shards. The journal works the same way above each.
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
    bool ignores_forgetting; // it asks only whether the bits are set
};

struct scheme_operations {
    head_decoder *decode_head;

    // A line is known by its digest, and by a detail of detail_size_of() bytes.
    struct digest (*digest)(const struct settings *settings, struct span key, void *detail);

    // Sets the presences; or `is_stale`, if a part was not as the cache's heads say.
    bool (*look_up)(struct cache *cache, const struct query *query, bool *is_stale,
                    struct error *error);

    // Stores lines by their details, as they are settled. NULL if folds fill the shards instead.
    bool (*store_details)(struct store *store, struct span details, struct error *error);
};

// The most bytes of details to store at once, which keeps a server busy for well under 50 ms.
#define MOST_DETAIL_BYTES (112 * KIB)

// Layers that grow. Its lines have no details.
extern const struct scheme_operations blocked_scheme;

// The one bitmap of the Python script.
extern const struct scheme_operations simplehash_scheme;

static inline const struct scheme_operations *scheme_of(const struct settings *settings) {
    return settings->scheme == SCHEME_BLOCKED ? &blocked_scheme : &simplehash_scheme;
}

// A number for each of the scheme's seeds, if it has any.
static inline uint32_t detail_size_of(const struct settings *settings) {
    return settings->seeds.count * (uint32_t)sizeof(uint32_t);
}
