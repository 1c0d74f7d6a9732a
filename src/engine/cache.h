// The shards as this process knows them: their heads, and copies of the parts that repay holding.
//
// A part never changes, and is known by its checksum, so no copy can be out of date. But a part can
// be gone by the time that it is read, since a fold has merged it. That makes its shard stale: the
// head is read again, and the caller tries that shard again. Only a part that fails time after
// time, and is still in its head, is damage.
#pragma once

#include "bloom/head.h"
#include "store/store.h"

// One more read costs a store about as much as moving this many bytes.
#define READ_COST (2 * KIB)

// For what is read for one use, and for merging.
#define WORKING_SIZE (18 * MIB)

enum piece_kind {
    PIECE_WHOLE,
    PIECE_DIRECTORY, // of a run; the checks of its pages vouch for it
    PIECE_OTHER,
};

struct piece {
    char *bytes; // NULL unless it is held, or is wanted in this step
    uint32_t size;
    bool is_held;
};

struct copy {
    struct piece pieces[PIECE_OTHER];
    uint32_t generation;   // the cache's, when a head first had the part
    uint8_t failure_count; // of reads in a row
    bool is_verified;
};

struct shard {
    struct head head;
    struct copy *copies;  // one for each of the head's parts
    struct buffer record; // that the head came from
    uint64_t stamp;
    bool is_stale;
};

struct cache {
    struct store *store;
    const struct settings *settings;
    struct shard *shards;
    uint32_t generation; // rises whenever a head changes
    uint64_t size;       // of all the parts
    uint64_t item_count;
    uint32_t part_count;
    uint32_t largest_frozen_size;

    // All keys are asked about alike. So a part repays holding once the lookups so far, had they
    // read only pages, would have cost its share of the keys as much as the part itself.
    uint64_t asked_cost;
    size_t hold_limit;
    size_t held_size;
    unsigned unheld_level; // parts that take this much for their share do not fit
    bool must_plan;
    uint32_t ahead_shard; // where cache_want_ahead() goes on

    // A step: wants, cache_load(), the use of the bytes, and cache_release().
    struct buffer reads; // of struct range_read
    struct buffer wants; // what each of those is for
    size_t loaded_count;
    size_t step_size; // of what the reads move and take
    char *working_area;
    size_t borrowed_size;
    struct buffer overflow; // what has not fitted there
};

// It starts with no heads, and holds nothing.
void cache_init(struct cache *cache, struct store *store, const struct settings *settings);
void cache_free(struct cache *cache);

// Drops copies until the rest fit. The smallest runs of each range stay longest.
void cache_set_hold_limit(struct cache *cache, size_t limit);

// What it takes beside the copies.
size_t cache_memory(const struct cache *cache);

// Reads the heads from `first` up to `end`. A shard keeps its last head if that fails.
bool cache_read_heads(struct cache *cache, uint32_t first, uint32_t end, struct error *error);

// Reads the heads of the stale shards, as one more of the caller's conflicts.
bool cache_renew(struct cache *cache, struct conflicts *conflicts, struct error *error);

// Whether a piece of this size would be held if it were wanted.
bool cache_would_hold(const struct cache *cache, const struct part *part, size_t size);

// Each returns where the bytes will be after cache_load(), unless that makes the shard stale. A
// whole part has then been verified.
const char *cache_want(struct cache *cache, uint32_t shard, uint32_t index, enum piece_kind kind);
const char *cache_want_bytes(struct cache *cache, uint32_t shard, uint32_t index, size_t offset,
                             size_t size);

// While a small step has to read anyway, it takes along some of what is worth holding. That saves a
// round trip for each part.
void cache_want_ahead(struct cache *cache);

// Memory for this step, aligned for any number.
void *cache_borrow(struct cache *cache, size_t size);

bool cache_load(struct cache *cache, struct error *error);

// For bytes of a part that the caller has found wrong.
void cache_doubt(struct cache *cache, uint32_t shard, uint32_t index);

// Whether reading the part has failed so often that it is damaged.
bool cache_is_damaged(const struct copy *copy);

void cache_release(struct cache *cache);

// A shard's next head. The parts that it lacks are deleted.
struct next_head {
    uint32_t shard;
    struct head head;
    struct buffer bytes; // of char *, for the new parts in the order of their numbers
    bool is_done;
};

// It has no parts yet.
struct next_head next_head_of(const struct cache *cache, uint32_t shard);

// Gives the part its number, and takes its bytes, which are from pages_allocate(size +
// PART_PADDING).
void next_head_add_new(struct next_head *next, struct part part, char *bytes);
void next_head_free(struct next_head *next);

// Commits each on the head that the cache has, between steps. After a conflict its shard is stale.
bool cache_commit(struct cache *cache, struct next_head *nexts, size_t count, bool is_essential,
                  struct error *error);
