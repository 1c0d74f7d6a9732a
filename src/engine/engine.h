// Claim, print, settle: the filter's logic, written once for every store and scheme.
//
//     engine_judge(TASK_CLAIM)   new lines become this process's claim
//     engine_mark_printed()      as lines are written, with engine_renew() whenever it is due
//     engine_release()           settles what was printed and gives up the rest
//
// The next engine_judge() does the release on the same trip. Every call retries by itself.
#pragma once

#include "bloom/entry.h"
#include "engine/owner.h"
#include "engine/retry.h"
#include "store/store.h"

enum task {
    TASK_CLAIM,   // others' claims count as seen
    TASK_INSERT,  // they do not, since their owners may die
    TASK_FORGET,  // VERDICT_SEEN means that it is now forgotten
    TASK_LOOK,    // changes nothing, and knows only what is settled
    TASK_PREVIEW, // changes nothing, and judges as TASK_CLAIM would
};

static inline bool task_writes(enum task task) {
    return task != TASK_LOOK && task != TASK_PREVIEW;
}

enum verdict {
    VERDICT_SEEN,
    VERDICT_NEW,
};

// A batch, sorted into shards. An entry's position is its line, and rises within a shard.
struct work {
    struct entry *entries; // those of shard s start at s * stride
    uint32_t *counts;      // for each shard
    size_t stride;
    uint8_t *verdicts;     // for each line
    uint32_t *bit_offsets; // simplehash: for each line, one for each seed
};

struct engine_options {
    struct store *store;
    struct retry *retry;
    struct owner owner;
    bool is_bare;                  // a simplehash bitmap without a head, which is only read
    unsigned char *previewed_bits; // simplehash: where TASK_PREVIEW notes the bits it would set
};

struct engine;

struct engine *engine_open(const struct engine_options *options);
void engine_close(struct engine *engine);

// Bytes for what is kept between batches, and for the shards that are being worked on.
void engine_set_memory(struct engine *engine, size_t keep_limit, size_t work_limit);

// Reads every head, and checks that every part is there in full.
bool engine_audit(struct engine *engine, struct error *error);

// Gives each shard that has no layer its first.
bool engine_provision(struct engine *engine, struct error *error);

bool engine_judge(struct engine *engine, enum task task, const struct work *work,
                  struct error *error);

// Every new line before `line` has been written whole.
void engine_mark_printed(struct engine *engine, uint32_t line);

// How often printed lines are settled while the output is slow.
int64_t engine_settle_interval(const struct engine *engine);

// Whether engine_renew() must come before more is printed.
bool engine_is_renewal_due(struct engine *engine);

// Settles what was printed, and extends the claim on the rest. If the claim had lapsed, the rest
// is judged again, and its verdicts may change.
bool engine_renew(struct engine *engine, const struct work *work, struct error *error);

bool engine_release(struct engine *engine, struct error *error);

// Folds the logs into the layers and frees expired layers, to leave the filter at rest.
// Shards in which others hold claims are left to them.
bool engine_tidy(struct engine *engine, struct error *error);

// Adds to the lifetime count of errors with the next commit.
void engine_count_errors(struct engine *engine, uint64_t count);

// As last seen.
const struct head *engine_head(const struct engine *engine, uint32_t shard);
