// A shard's head: the small record that lists its layers. Only a fold replaces it.
#pragma once

#include "bloom/layer.h"
#include "bloom/settings.h"

#define MAX_LAYERS 128

// Leaves room to add to a time.
#define MAX_TIME ((int64_t)1 << 60)

// The values that a shard stores beside its head. Each layer takes the next unused number.
enum part {
    PART_FORMAT_1_LOG,
    PART_FORMAT_1_FORGOTTEN,
    PART_BITMAP, // simplehash
    PART_FIRST_LAYER,
};

struct head {
    uint64_t fold_id; // of the last fold that changed it
    uint32_t next_part;
    uint32_t layer_count;
    struct layer *layers; // oldest first
};

#define EMPTY_HEAD ((struct head){.next_part = PART_FIRST_LAYER})

void head_copy(struct head *to, const struct head *from);
void head_free(struct head *head);

// Replaces what `record` holds.
void head_encode(const struct head *head, const struct settings *settings, uint32_t shard,
                 struct buffer *record);

// Checks every size and offset, so that the rest of the program can trust them.
typedef bool head_decoder(struct span record, const struct settings *settings, uint32_t shard,
                          struct head *head, struct error *error);
head_decoder head_decode;

// The end of decoding, which the formats share. False unless the layers are valid.
bool head_take_layers(struct cursor *cursor, const struct settings *settings, uint32_t count,
                      struct head *head);

// Gives the layer its part number and its first revision.
struct layer *head_add_layer(struct head *head, struct layer layer);
void head_remove_layer(struct head *head, uint32_t index);

// NULL if there is none of that kind and epoch.
struct layer *head_newest_layer(const struct head *head, enum layer_kind kind, int64_t epoch);

// The bytes of all its layers.
uint64_t head_size(const struct head *head);

// Fails as damage. `part` may also be that of the journal, whose number is the shard count.
bool fail_head_damaged(struct error *error, const struct settings *settings, uint32_t shard,
                       const char *fault);
bool fail_part_damaged(struct error *error, const struct settings *settings, uint32_t shard,
                       uint32_t part);
