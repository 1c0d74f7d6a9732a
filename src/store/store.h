// Where a filter lies. A store keeps a root record, and for each shard a head and some parts, and
// knows nothing of what they mean. Safety rests on one operation: a commit changes a shard only if
// its stamp is still the one that was read. Locks merely save wasted work, so they can lapse.
//
// Each call handles many shards in a fixed number of round trips, and none of them retries.
#pragma once

#include "bloom/head.h"

enum finding_kind {
    FOUND_NOTHING,
    FOUND_FILTER, // whose settings are now in the store's `settings`
    FOUND_BITMAP, // a plain string that no root describes
};

struct finding {
    enum finding_kind kind;
    uint64_t bitmap_size;
};

enum head_status {
    HEAD_FOUND,
    HEAD_BUSY, // another process holds the lock
    HEAD_MISSING,
};

struct head_read {
    uint32_t shard;
    enum head_status status;
    uint64_t stamp;
    struct buffer record;
};

struct range_read {
    uint32_t shard;
    uint32_t part;
    uint32_t offset;
    uint32_t size;
    char *data;
    bool is_short; // the part is missing, or ends early; the rest of `data` is untouched
};

struct patch {
    size_t offset;
    struct span bytes;
};

enum write_kind {
    WRITE_CREATE,   // `size` zero bytes; a bitmap that exists keeps its bits
    WRITE_REPLACE,  // with `bytes`
    WRITE_APPEND,   // `bytes`
    WRITE_PATCH,    // `size` patches, which only add bits
    WRITE_SET_BITS, // `size` bit offsets
    WRITE_DELETE,
};

struct write {
    enum write_kind kind;
    uint32_t part; // at most one write for a part in a commit
    size_t size;
    struct span bytes;
    const struct patch *patches;
    const uint32_t *bit_offsets;
};

struct part_size {
    uint32_t part;
    size_t size;
};

enum outcome {
    OUTCOME_UNKNOWN, // the call failed, before or after this commit
    OUTCOME_DONE,
    OUTCOME_CONFLICT,
};

struct commit {
    uint32_t shard;
    uint64_t stamp; // 0 if the shard must not exist yet; the new stamp once it is done
    struct span head;
    const struct part_size *sizes; // checked first: a difference is damage
    size_t size_count;
    const struct write *writes;
    size_t write_count;
    bool is_essential; // takes next to no room, and must get through when there is none
    enum outcome outcome;
};

// What a server tells of its own settings.
struct survey {
    bool has_limit;
    uint64_t free_size;
    char evicting_policy[32]; // empty unless it can evict a filter's keys
    bool lacks_persistence;
};

struct store;

struct store_operations {
    // Fails if the place holds something else, or only the remains of a filter.
    bool (*find)(struct store *store, struct finding *finding, struct error *error);
    // Reserves the name for the filter in `settings`, unless it is taken.
    bool (*begin)(struct store *store, bool *is_ours, struct error *error);
    // Makes the filter that was begun a ready one, unless another has taken its place.
    bool (*publish)(struct store *store, bool *is_ours, struct error *error);
    // Removes what was begun and not published.
    bool (*abandon)(struct store *store, struct error *error);
    // Also removes a damaged filter. A bare bitmap goes only if `takes_bitmap` is set.
    bool (*drop)(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error);

    // With a `lock_time`, also locks each shard until its commit, or for about that long.
    bool (*read_heads)(struct store *store, struct head_read *reads, size_t count,
                       int64_t lock_time, struct error *error);
    bool (*read_ranges)(struct store *store, struct range_read *reads, size_t count,
                        struct error *error);
    // Outcomes hold good after a failure too.
    bool (*commit)(struct store *store, struct commit *commits, size_t count, struct error *error);

    // The time on which all users of the filter agree, as of the last read of heads or commit.
    int64_t (*now)(struct store *store);
    bool (*survey)(struct store *store, struct survey *survey, struct error *error);
    // Makes what was written last, where that is the store's job.
    bool (*flush)(struct store *store, struct error *error);
    void (*close)(struct store *store);
};

struct store {
    const struct store_operations *operations;
    const char *description; // for messages: "filter 'name' in Redis at host:port"
    struct settings settings;
};

bool fail_part_damaged(struct error *error, uint32_t shard, uint32_t part);

// Appends a struct part_size for each part that the head implies.
void list_parts(const struct settings *settings, const struct head *head, struct buffer *sizes);

// As root_decode(), but a refusal names the filter. Damage gets the name further up.
bool store_decode_root(const struct store *store, struct span record, struct settings *settings,
                       struct error *error);
