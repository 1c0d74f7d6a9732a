// As many steps as memory allows, served together: reads, reads of blocks, commits.
#pragma once

#include "engine/shard.h"

// Takes a step in each of the first shards of the list, whose heads are fresh, and says how many.
bool wave_run(struct engine *engine, struct shard *const *shards, size_t count, size_t *done_count,
              struct error *error);

// Counts a shard's cache, and drops it if there is no room for it or it is not to be trusted.
void wave_account(struct engine *engine, struct shard *shard, bool is_trusted);
