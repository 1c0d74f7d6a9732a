// Which scripts a connection has sent, and so may call by their hash.
#pragma once

#include "redis/pipeline.h"

// All zero is a new connection's.
struct script_cache {
    struct buffer entries;
    bool is_evalsha_denied;
};

// The first two words of a script's call, as wire bytes that last as long as the cache: EVAL and
// the source, or EVALSHA and the hash. Sets the command's `is_hashed`.
struct span script_cache_call(struct script_cache *cache, struct command *command);

// Learns from the reply to a command.
void script_cache_observe(struct script_cache *cache, const struct command *command);

void script_cache_free(struct script_cache *cache);

// Whether the reply says that the script did not run, and that EVAL may yet run it.
bool script_needs_source(const struct command *command);
