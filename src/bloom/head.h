// A shard's head: the small record that every commit replaces, and that describes the rest.
//
// New entries are appended to the shard's log. Those that a claim covers are not printed yet;
// all others are settled, which means remembered. A fold moves settled entries into the newest
// layer, a Bloom filter, and starts a new generation of the log.
#pragma once

#include "bloom/settings.h"

#define GROUP_SIZE 64
#define MAX_GROUPS 8
#define MAX_LAYERS 64
#define MAX_LAYER_SIZE (32 * MIB)
#define MAX_LOG_COUNT (4U << 20)
#define MAX_FORGOTTEN_COUNT (256U << 10)

// The values that a shard stores beside its head. Each layer takes the next unused number.
enum part {
    PART_LOG,
    PART_FORGOTTEN,
    PART_BITMAP, // simplehash
    PART_FIRST_LAYER,
};

struct layer {
    uint32_t part;
    uint32_t level; // how many layers of its epoch came before it
    uint32_t block_count;
    uint32_t group_count; // in a block
    uint64_t capacity;
    uint64_t item_count;
    int64_t epoch;
    uint64_t revision; // random, so that a server that goes back in time cannot repeat one
};

struct owner {
    uint64_t worker;  // random
    uint64_t host;    // the same for processes that can see each other; 0 if unknown
    uint64_t started; // tells a process from a later one with its number
    uint32_t pid;
};

struct claim {
    uint64_t id; // of the commit that made it
    struct owner owner;
    uint32_t start; // in the log
    uint32_t count;
    int64_t since;   // the head's clock when it was made
    int64_t expires; // 0 once it is void: its entries are then ignored for good
};

struct totals {
    uint64_t new_count;
    uint64_t duplicate_count;
    uint64_t error_count;
    uint64_t forget_count;
};

struct log_state {
    uint64_t generation; // random
    uint64_t checksum;
    uint32_t count;
};

struct head {
    uint64_t last_commit; // random
    int64_t clock;        // the store's time at the last commit, made to rise with each
    struct totals totals;
    struct log_state log;
    int64_t log_epoch;
    uint64_t forgotten_checksum;
    uint32_t forgotten_count;
    uint32_t next_part;
    uint32_t layer_count;
    uint32_t claim_count;
    struct layer *layers; // oldest first
    struct claim *claims; // in the order of the log
};

void head_init(struct head *head);
void head_copy(struct head *to, const struct head *from);
void head_free(struct head *head);

void head_encode(const struct head *head, const struct settings *settings, uint32_t shard,
                 struct buffer *record);

// Checks every size and offset, so that the rest of the program can trust them.
bool head_decode(struct span record, const struct settings *settings, uint32_t shard,
                 struct head *head, struct error *error);

void head_add_layer(struct head *head, const struct layer *layer);
void head_remove_layer(struct head *head, uint32_t index);
struct layer *head_find_layer(const struct head *head, uint32_t part);

// The layer that the log's entries are bound for, or NULL if it is still to be made.
struct layer *head_open_layer(const struct head *head);

void head_add_claim(struct head *head, const struct claim *claim);
void head_remove_claim(struct head *head, struct claim *claim);
struct claim *head_find_claim(const struct head *head, uint64_t id);

uint32_t head_settled_count(const struct head *head);

static inline size_t layer_block_size(const struct layer *layer) {
    return (size_t)layer->group_count * GROUP_SIZE;
}

static inline size_t layer_size(const struct layer *layer) {
    return layer->block_count * layer_block_size(layer);
}

static inline bool claim_is_void(const struct claim *claim) {
    return claim->expires == 0;
}
