// Reads a whole filter, which may be in use, and discards what is damaged if that is asked for.
#pragma once

#include "filter/filter.h"

struct check {
    uint32_t bad_count; // the store's observer is told of each
    uint64_t size;      // of what was read
    bool lacks_checksums;
    bool is_changed_export;

    // After a repair.
    uint64_t lost_count;   // of URLs, about; without the journal's
    bool has_lost_shards;  // all of them, so that no count can be given
    bool has_lost_journal; // or a part of it, so that a recent forget may be undone
};

// Damage is no failure. A repair upgrades a filter of an older format.
bool filter_check(struct filter *filter, bool repairs, struct check *check, struct error *error);
