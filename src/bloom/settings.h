// What is fixed when a filter is made, and the root record that stores it. The layout is in
// man/bfdedup-format.5.
#pragma once

#include "key/normal.h"

#define FORMAT_VERSION 3
#define ROOT_SIZE 200 // the names of the ignored parameters follow

#define USUAL_SHARDS 64
#define MAX_SHARDS 2048
#define MIN_KEY_BITS 8
#define MAX_KEY_BITS 63 // an entry has one more
#define MAX_SEEDS 32
#define MAX_CAPACITY 100000000000ULL
#define MIN_ERROR_RATE 1e-12
#define MAX_ERROR_RATE 0.5
#define MIN_SIMPLEHASH_BITS 3
#define MAX_SIMPLEHASH_BITS 32
#define MIN_WINDOW ((int64_t)1000000)
#define MAX_WINDOW (MIN_WINDOW * 86400 * 36500)

enum scheme {
    SCHEME_BLOCKED,
    SCHEME_SIMPLEHASH,
};

enum filter_state {
    FILTER_READY,
    FILTER_CREATING, // anyone may finish the job
    FILTER_IMPORTING,
    FILTER_DROPPING,
    FILTER_UPGRADING, // from an older format; any writer may finish the job
};

struct seeds {
    uint32_t count;
    uint32_t values[MAX_SEEDS];
};

struct settings {
    uint64_t id; // random, so that a filter is never taken for its successor
    uint32_t format;
    enum filter_state state;
    enum scheme scheme;
    uint32_t shard_count;
    uint32_t key_bits;      // of a fingerprint, that the sorted runs keep
    bool keeps_feeds_apart; // in the keys of entries that are compared by id
    uint32_t normal_form;
    char ignored_params[IGNORED_PARAMS_SIZE];
    uint64_t capacity;
    double error_rate;
    int64_t window; // 0 is for ever
    int64_t created;
    uint32_t bits; // simplehash only, as are the seeds
    struct seeds seeds;
};

static inline bool root_begins_filter(const struct settings *settings) {
    return settings->state == FILTER_CREATING || settings->state == FILTER_IMPORTING;
}

static inline bool is_upgrade_due(const struct settings *settings) {
    return settings->format < FORMAT_VERSION || settings->state == FILTER_UPGRADING;
}

// A new URL is dropped if another has its shard and its key. These give the fewest of each with
// which 2^36 URLs, or the capacity if that is more, stay within the error rate; or the most that
// there can be. Only a capacity that needs them gets more than the usual shards.
uint32_t shard_count_for(const struct settings *settings);
uint32_t key_bits_for(const struct settings *settings);

// The most URLs in one shard with which the error rate holds.
uint64_t shard_item_limit(const struct settings *settings, bool has_frozen_parts);

bool root_has_magic(struct span record);

// All formats have this layout.
void root_encode(const struct settings *settings, struct buffer *record);
bool root_decode(struct span record, struct settings *settings, struct error *error);

// Simplehash has one bitmap, in which bit 0 is the high bit of byte 0, as SETBIT counts.
static inline size_t bitmap_size(const struct settings *settings) {
    return settings->bits ? (size_t)1 << (settings->bits - 3) : 0;
}

static inline unsigned char bitmap_mask(uint32_t offset) {
    return (unsigned char)(0x80 >> offset % 8);
}

const char *scheme_name(enum scheme scheme);

// Appends a comma-separated list, with a NUL after it.
void seeds_format(const struct seeds *seeds, struct buffer *list);

// A window is cut into epochs. What is settled in one is dropped a window after the epoch's end.
#define EPOCHS_PER_WINDOW 5

int64_t epoch_at(const struct settings *settings, int64_t time);

// The oldest epoch that still counts at `time`.
int64_t first_live_epoch(const struct settings *settings, int64_t time);

// Whether only a clock that was wrong, then or now, can explain the epoch.
bool epoch_is_ahead(const struct settings *settings, int64_t epoch, int64_t time);
