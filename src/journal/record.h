// The journal's unit of writing: one worker's operations, which take effect together and in order.
// The layout is in man/bfdedup-format.5.
#pragma once

#include "bloom/digest.h"

#define JOURNAL_HEADER_SIZE 32
#define JOURNAL_CHECKSUM_SIZE sizeof(uint64_t)

// Of one that is appended. Those of a checkpoint can be larger.
#define MAX_APPENDED_SIZE (2 * MIB)

// An operation is a list of items of one size.
enum operation_kind {
    OP_SETTLE,  // ranges of entries that the writer holds
    OP_RELEASE, // the same
    OP_CLAIM,   // digests
    OP_INSERT,
    OP_FORGET,
    OP_VOID,  // workers, each with its last sequence number, so that a renewal defeats this
    OP_COUNT, // additions to the lifetime counts
    OP_GUARD, // a forget serial: the rest of the record counts only if that is still current
    OP_FOLD,  // no items: the writer is folding the sealed segment
    OP_SEAL,  // no items: the segment ends with this record
    OP_KIND_COUNT,
};

static inline bool operation_has_digests(enum operation_kind kind) {
    return kind == OP_CLAIM || kind == OP_INSERT || kind == OP_FORGET;
}

#define RANGE_ITEM_SIZE 8
#define DIGEST_ITEM_SIZE 16
#define VOID_ITEM_SIZE 12

// In a digest item, beside the shard: the writer found the URL forgotten.
#define FORGOTTEN_FLAG (1U << 31)

enum counter {
    COUNTER_NEW,
    COUNTER_DUPLICATE,
    COUNTER_ERROR,
    COUNTER_FORGOTTEN,
    COUNTER_COUNT,
};

struct record_header {
    uint32_t sequence; // rises with each of the worker's records
    uint64_t worker;
    int64_t time;
    uint64_t segment_id; // of the one that it is meant for
};

struct operation {
    enum operation_kind kind;
    size_t count;
    const char *items;
};

// Appends a record's start to `bytes`. Its operations and record_end() must follow.
void record_begin(struct buffer *bytes, const struct record_header *header);

// Appends an operation, and returns the room for its items.
char *record_add(struct buffer *bytes, enum operation_kind kind, size_t count);

// Appends an operation with these items, unless there are none.
void record_add_items(struct buffer *bytes, enum operation_kind kind, struct span items);

// Ends the record that began at `start`.
void record_end(struct buffer *bytes, size_t start);

// Gives a whole record a new time.
void record_restamp(struct buffer *record, int64_t time);

// The size that the record at the start of `bytes` claims; 0 if that is too short to tell.
static inline size_t record_size(struct span bytes) {
    return bytes.size >= sizeof(uint32_t) ? load_u32(bytes.data) : 0;
}

// Whether the bytes are one record, with the right checksum.
bool record_is_intact(struct span record);

// Whether they are any number of such records.
bool records_are_intact(struct span bytes);

// Returns the operations. The record has at least a header and a checksum.
struct span record_read(struct span record, struct record_header *header);

// Takes the next one off the front. False at the end, and at one that is malformed, which stays.
bool record_next_operation(struct span *operations, struct operation *operation);

static inline void store_digest_item(char *item, const struct digest *digest, bool is_forgotten) {
    store_u64(item, digest->fingerprint);
    store_u32(item + 8, digest->block);
    store_u32(item + 12, digest->shard | (is_forgotten ? FORGOTTEN_FLAG : 0));
}
