// How many shards a filter gets, and how large each layer is, so that the error rate holds.
#pragma once

#include "bloom/head.h"

// The most that one request carries, and so the largest layer that is written whole.
#define MAX_TRANSFER_SIZE (8 * MIB)

// The chance that a URL which is not in the layer has all its bits set, at `item_count` items.
double layer_error_rate(const struct layer *layer, uint64_t item_count);

uint32_t sizing_shard_count(uint64_t capacity, double error_rate);

// The Bloom layer that comes next in a shard for this epoch, when `item_count` wait for a place.
struct layer sizing_next_layer(const struct settings *settings, const struct head *head,
                               uint32_t shard, int64_t epoch, size_t item_count);

// The same for a table of forgotten URLs.
struct layer sizing_next_table(const struct head *head, int64_t epoch, size_t item_count);

// The bytes of all the layers of a filter that holds its capacity.
uint64_t sizing_full_size(const struct settings *settings);
