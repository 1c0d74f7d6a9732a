// Makes the parts of a new filter. Those that another process has made are left as they are.
#pragma once

#include "store/store.h"

bool create_journal(struct store *store, const struct settings *settings,
                    const struct totals *totals, struct error *error);
bool create_shards(struct store *store, const struct settings *settings, struct error *error);
