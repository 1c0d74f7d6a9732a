// A shard's head: the small record that lists its parts.
//
// A shard's keys are cut by their top bits into ranges, and each range has a few sorted runs, of
// which the newest that has a key decides. Beneath them all lie the frozen parts, if the filter
// began in an older format.
#pragma once

#include "bloom/part.h"
#include "bloom/settings.h"

// Leaves room to add to a time.
#define MAX_TIME ((int64_t)1 << 60)

struct head {
    uint32_t format;
    uint64_t fold_id; // of the last fold that it has all of
    uint32_t next_part;
    uint32_t frozen_count;
    uint32_t count;
    struct part *parts; // the frozen ones, and then range by range; each oldest first
};

#define EMPTY_HEAD ((struct head){FORMAT_VERSION, .next_part = PART_FIRST_NUMBERED})

// Parts are added in their order.
void head_add(struct head *head, struct part part);
void head_free(struct head *head);

// Replaces what `record` holds.
void head_encode(const struct head *head, const struct settings *settings, uint32_t shard,
                 struct buffer *record);

// Checks every size and count, so that the rest of the program can trust them. The head must be
// freed even if that fails.
bool head_decode(struct span record, const struct settings *settings, uint32_t shard,
                 struct head *head);

// The end of decoding, which the formats share.
bool head_is_valid(const struct head *head, const struct settings *settings);

struct range {
    uint64_t first;
    uint64_t last;
    uint8_t depth;
    uint32_t begin; // its runs, among the head's parts
    uint32_t end;
};

// The range that has the key. Where there is no run, that is the widest which overlaps none.
struct range head_range(const struct head *head, uint64_t key);

// Fails as damage. The shard may also be the journal, whose number is the shard count.
bool fail_head_damaged(struct error *error, const struct settings *settings, uint32_t shard,
                       const char *fault);
bool fail_part_damaged(struct error *error, const struct settings *settings, uint32_t shard,
                       uint32_t part);
