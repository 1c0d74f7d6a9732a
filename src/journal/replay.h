// One segment of the journal, replayed: which URLs it has settled, held and forgotten; and the
// checkpoint from which the next one starts. It does no I/O, and every process that replays the
// same records comes to the same state. The protocol is explained in engine/engine.h.
#pragma once

#include "bloom/head.h"
#include "journal/entries.h"
#include "journal/record.h"

// In a whole filter. Every process must have room for them, twice over while they are carried.
#define MAX_OPEN_CLAIMS (2U << 20)

struct worker_state {
    uint64_t id;
    int64_t last_seen;
    uint32_t sequence;   // of its last record
    uint32_t held_count; // of its live claims
    bool is_void;        // its next record then makes it a new worker with the same id
};

// What passes from one segment to the next, beside the claims.
struct totals {
    uint64_t counts[COUNTER_COUNT];
    uint64_t forget_serial; // rises with every OP_FORGET
};

struct segment {
    const struct settings *settings;
    uint32_t number;
    uint64_t id; // the checksum of the seal before it, so that it names the history so far
    struct totals totals;

    struct entries entries;
    uint32_t carried_count; // entries from the checkpoint
    uint32_t held_count;    // entries under live claims
    uint64_t size;          // of the records, without the checkpoint
    int64_t first_time;     // of those; 0 if there are none

    struct buffer workers; // of struct worker_state
    struct entries worker_index;
    uint32_t live_worker_count; // of those that are not void
    struct buffer epochs;       // of int64_t

    uint64_t folder;     // the worker that last said that it folds the segment before
    int64_t folder_seen; // when
    uint64_t next_id;    // 0 until it is sealed
};

// What a digest item of OP_CLAIM, OP_INSERT or OP_FORGET met with.
enum outcome {
    OUTCOME_TAKEN, // it changed the URL's state
    OUTCOME_NEEDLESS,
    OUTCOME_HELD_BY_OTHER,
    OUTCOME_HELD_BY_WRITER,
};

enum replay {
    REPLAY_APPLIED,
    REPLAY_IGNORED, // a repeat, or meant for another segment
    REPLAY_REFUSED, // it would overfill the segment, or open too many claims
    REPLAY_MALFORMED,
};

// Sets `next` up as the checkpoint of a sealed segment would.
void segment_init_next(struct segment *next, const struct segment *sealed);
void segment_free(struct segment *segment);

// Makes room for records of this size in all, so that the index does not grow again and again.
void segment_reserve(struct segment *segment, size_t size);

// Applies a record whose checksum is right, to a segment that is not sealed. Unless `outcomes` is
// NULL, it gets one byte for each digest item.
enum replay segment_replay(struct segment *segment, struct span record, struct buffer *outcomes);

// The same for several, up to a seal. Returns the worst of their results.
enum replay segment_replay_all(struct segment *segment, struct span records);

// The latest worker with this id, or NULL.
struct worker_state *segment_find_worker(const struct segment *segment, uint64_t id);

static inline bool segment_is_sealed(const struct segment *segment) {
    return segment->next_id != 0;
}

// A carried claim takes its room until the segment ends, even if it has been settled.
static inline size_t segment_claim_count(const struct segment *segment) {
    return MAX(segment->held_count, segment->carried_count);
}

static inline size_t segment_worker_count(const struct segment *segment) {
    return segment->workers.size / sizeof(struct worker_state);
}

static inline struct worker_state *segment_worker(const struct segment *segment, size_t index) {
    return (struct worker_state *)segment->workers.data + index;
}

static inline size_t segment_epoch_count(const struct segment *segment) {
    return segment->epochs.size / sizeof(int64_t);
}

static inline const int64_t *segment_epochs(const struct segment *segment) {
    return (const int64_t *)segment->epochs.data;
}

// Whose claim on the entry is live; or NULL.
static inline struct worker_state *entry_holder(const struct segment *segment,
                                                const struct entry *entry) {
    struct worker_state *worker =
        entry->state == ENTRY_HELD ? segment_worker(segment, entry->tag) : NULL;
    return worker && !worker->is_void ? worker : NULL;
}

// Whether the worker can still settle it: a lapsed claim counts until something takes its place.
static inline bool entry_awaits(const struct segment *segment, const struct entry *entry,
                                uint64_t worker) {
    return entry->state == ENTRY_HELD && segment_worker(segment, entry->tag)->id == worker;
}

static inline bool entry_is_remembered(const struct segment *segment, const struct entry *entry,
                                       int64_t first_live_epoch) {
    return entry->state == ENTRY_SETTLED && !entry->is_forgotten &&
           segment_epochs(segment)[entry->tag] >= first_live_epoch;
}

// Whether it makes a forgotten URL seen again; and whether it then makes one forgotten.
static inline bool entry_revives(const struct entry *entry) {
    return entry->was_forgotten && entry->state == ENTRY_SETTLED;
}

static inline bool entry_forgets(const struct entry *entry) {
    return entry->is_forgotten && (!entry->was_forgotten || entry->state == ENTRY_SETTLED);
}

// Where replay starts. The journal is stored as one more shard: its head names the first segment
// that is not folded, and its parts are that segment, the next, and the first's checkpoint, which
// is records that make the claims that were open when the segment began.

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
    return PART_FIRST_NUMBERED + 2 * number;
}

static inline uint32_t checkpoint_part(uint32_t number) {
    return segment_part(number) + 1;
}

// Where a store may keep a segment's large records, which the segment then only points to.
#define LARGE_RECORDS_FLAG (1U << 31)

static inline bool part_is_segment(uint32_t part) {
    return (part - PART_FIRST_NUMBERED) % 2 == 0;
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
