// Turns a filter of an older format into one of this, in place:
//
//   1. the root gets the new version, which stops older releases, and the state FILTER_UPGRADING;
//   2. a filter of format 1 gets a journal, with the lifetime counts of its shards;
//   3. each shard gets a head of this format, in the commit that turns its log and list into runs;
//   4. its layers, which nobody changes any more, get checksums;
//   5. the root becomes ready.
//
// Every step can be repeated, so it is safe to kill, and for several processes to do at once.
#pragma once

#include "engine/cache.h"

// Step 1, unless that is done. It changes the settings, and if another process has come between,
// finds them anew.
bool upgrade_begin(struct store *store, struct settings *settings, struct error *error);

// The rest.
bool upgrade_finish(struct store *store, struct settings *settings, struct error *error);

// The lifetime counts in heads of format 1.
struct totals count_old_totals(const struct cache *cache);
