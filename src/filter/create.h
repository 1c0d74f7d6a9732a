// Makes the parts of a new filter. Those that another process has made are left as they are.
#pragma once

#include "store/store.h"

bool create_journal(struct store *store, const struct settings *settings,
                    const struct totals *totals, struct error *error);

// `has_layers` gives each its first, so that a filter that cannot fit fails at once.
bool create_shards(struct store *store, const struct settings *settings, bool has_layers,
                   struct error *error);
