// Turns a filter of format 1 into one of format 2, in place:
//
//   1. the root gets the new version, which stops release 1, and the state FILTER_UPGRADING;
//   2. the journal is made, with the lifetime counts of the shards;
//   3. each shard's log and forgotten URLs go into its layers, in one commit;
//   4. the root becomes ready.
//
// Every step can be repeated, so it is safe to kill, and for several processes to do at once.
#pragma once

#include "store/store.h"

// Takes the root's settings. Afterwards the filter must be found anew.
bool upgrade_filter(struct store *store, struct settings settings, struct error *error);
