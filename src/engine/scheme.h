// A scheme is a way to keep URLs in the shards. The journal works the same way above each.
#pragma once

#include "engine/cache.h"
#include "engine/work.h"

struct query {
    enum task task;
    const struct work *work;
    uint32_t *lines; // to look up, in order; the list may be used up
    size_t count;
    uint8_t *presences; // for each line of the work
    int64_t now;
    int64_t lasting_epoch; // a URL of an earlier one is URL_KNOWN_EARLIER
    uint32_t worker_count;
    bool is_bare;       // as in struct engine_options
    bool has_only_keys; // and not whole digests, which the frozen parts would need
};

struct scheme_operations {
    // A line is known by its digest, and by a detail of detail_size_of() bytes.
    struct digest (*digest)(const struct settings *settings, struct span key, void *detail);

    // Sets the presences.
    bool (*look_up)(struct cache *cache, const struct query *query, struct error *error);

    // Stores lines by their details, as they are settled. NULL if folds fill the shards instead.
    bool (*store_details)(struct store *store, struct span details, struct error *error);

    // Fails if a part that no head lists is missing. NULL if there is none.
    bool (*check)(struct cache *cache, struct error *error);
};

// The most bytes of details to store at once, which keeps a server busy for well under 50 ms.
#define MOST_DETAIL_BYTES (112 * KIB)

// Sorted runs. Its lines have no details.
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
