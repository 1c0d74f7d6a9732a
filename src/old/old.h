// All that reads formats 1 and 2, whose shards were Bloom layers that changed in place.
//
// Format 2 kept its forgotten URLs in tables. Format 1 had no journal: each shard had a log of its
// latest URLs, and a list of the forgotten ones. Their heads are read as heads whose parts are all
// frozen. An upgrade turns the log and the list into runs, and keeps the layers and tables, since
// those cannot give their URLs back.
#pragma once

#include "journal/changes.h"

// As head_decode(). A head of format 1 adds its lifetime counts to `totals`, unless that is NULL.
bool old_head_decode(struct span record, const struct settings *settings, uint32_t shard,
                     struct head *head, struct totals *totals);

// Whether a log or a list is as its head says. It also blanks those entries of a log that were only
// claimed, and so come again.
bool old_list_take(const struct part *part, char *bytes, struct span head_record);

// Adds what a log or a list has.
void old_list_add_changes(const struct part *part, const char *bytes, uint32_t shard,
                          struct changes *changes);

// As sorted_run_probe(), for a frozen part of any kind. The probes' lines index the digests.
void old_part_probe(const struct part *part, const char *bytes, const struct digest *digests,
                    struct probe *probes, size_t count, enum presence if_seen);

// In a Bloom layer or a table, a URL touches one block.

static inline uint32_t old_block_size(const struct part *layer) {
    return 64U * layer->group_count;
}

uint32_t old_block_offset(const struct part *layer, const struct digest *digest);
void old_block_probe(const struct part *layer, const char *block, struct probe *probe,
                     enum presence if_seen);

// The chance that a URL which is not in a Bloom layer has all its bits set.
double old_layer_error_rate(const struct part *layer);
