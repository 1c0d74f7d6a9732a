// The names of a filter's keys. The root is the filter's name itself, and all others are
// PREFIX:{TAG}:SUFFIX, where the prefix is the name with braces and percent signs escaped.
#pragma once

#include "journal/replay.h"

struct redis_keys {
    const char *name;
    struct buffer prefix;
    uint32_t side_tag; // one with the slot of the name itself
    bool has_side_tag;
    struct buffer scratch;
};

// The text is valid until the next key is made, and has a NUL after it.
struct redis_key {
    struct span text;
    uint16_t slot;
};

void keys_init(struct redis_keys *keys, const char *name);
void keys_free(struct redis_keys *keys);

struct redis_key key_of_name(const struct redis_keys *keys);

// With simplehash the name is the bitmap, so the root and the one shard stand beside it.
struct redis_key key_of_root(struct redis_keys *keys, enum scheme scheme);

// Only the scheme and the shard count matter in the settings, and for the journal the id.
struct redis_key key_of_head(struct redis_keys *keys, const struct settings *settings,
                             uint32_t shard);
struct redis_key key_of_part(struct redis_keys *keys, const struct settings *settings,
                             uint32_t shard, uint32_t part);

// Where a part's next value waits for its commit.
struct redis_key key_of_stage(struct redis_keys *keys, const struct settings *settings,
                              uint32_t shard, uint64_t number);

// A SCAN pattern for this filter's keys. It can match others too.
const char *keys_pattern(struct redis_keys *keys);
#define ANY_FILTER_PATTERN "*:{*}:*"

// If the key has the form of a filter's, puts the filter's name in `name`, with a NUL after it.
bool key_owner(struct span key, struct buffer *name);
