// Where replay starts. The journal is stored as one more shard: its head names the first segment
// that is not folded, and its parts are that segment, the next, and the first's checkpoint, which
// is records that make the claims that were open when the segment began.
#pragma once

#include "bloom/head.h"
#include "journal/segment.h"

// A segment starts with 8 bytes that are the store's own, and then this.
#define SEGMENT_MAGIC "segment\n"
#define SEGMENT_HEADER_SIZE 16
#define EMPTY_SEGMENT ((struct span){"\0\0\0\0\0\0\0\0" SEGMENT_MAGIC, SEGMENT_HEADER_SIZE})

struct journal_head {
    uint32_t first;
    uint64_t id;
    struct totals totals;
    uint32_t checkpoint_size;
};

static inline uint32_t journal_shard(const struct settings *settings) {
    return settings->shard_count;
}

static inline uint32_t segment_part(uint32_t number) {
    return PART_FIRST_LAYER + 2 * number;
}

static inline uint32_t checkpoint_part(uint32_t number) {
    return segment_part(number) + 1;
}

// Where a store may keep a segment's large records, which the segment then only points to.
#define LARGE_RECORDS_FLAG (1U << 31)

static inline uint32_t large_records_part(uint32_t number) {
    return segment_part(number) | LARGE_RECORDS_FLAG;
}

static inline bool part_is_segment(uint32_t part) {
    return (part - PART_FIRST_LAYER) % 2 == 0;
}

// Replaces what `record` holds.
void journal_head_encode(const struct journal_head *head, const struct settings *settings,
                         struct buffer *record);
bool journal_head_decode(struct span record, const struct settings *settings,
                         struct journal_head *head, struct error *error);

// What follows from a sealed segment: the next one's checkpoint, and a head that starts there.
struct journal_head checkpoint_make(const struct segment *sealed, struct buffer *checkpoint);

// Sets the segment up to its state at its start. False if the checkpoint is malformed.
bool checkpoint_replay(const struct journal_head *head, struct span checkpoint,
                       const struct settings *settings, struct segment *segment);
