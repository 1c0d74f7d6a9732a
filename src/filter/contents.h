// Reads all that a filter knows, a stretch of keys at a time, while it may be in use.
//
// The journal is read first, and each range of a shard then as it is, whatever folds go on. The
// journal's entries count last, as in a fold that is repeated. So the result has all that was
// settled when the reading began, and no claim.
#pragma once

#include "filter/filter.h"

// Set the first group of fields, and leave the rest zero.
struct contents {
    struct engine *engine; // which only reads
    // Called at each shard's start, to take its frozen parts. It may leave the shard stale.
    bool (*take_frozen)(void *context, uint32_t shard, struct changes *changes,
                        struct error *error);
    void *context;

    uint32_t shard; // where the next stretch begins
    uint64_t key;
};

static inline bool contents_are_read(const struct contents *contents) {
    return contents->shard == engine_cache(contents->engine)->settings->shard_count;
}

// Adds the next stretch to empty changes, with keys as wide as those take.
bool contents_read(struct contents *contents, struct changes *changes, struct error *error);
