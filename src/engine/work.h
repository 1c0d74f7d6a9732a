// Lines as the engine sees them: what each is known by, and what the engine makes of it.
#pragma once

#include "bloom/digest.h"
#include "bloom/settings.h"

enum task {
    TASK_CLAIM,   // the new lines become this process's, to settle or release
    TASK_INSERT,  // remembers every line at once, whoever has a claim on it
    TASK_FORGET,  // VERDICT_SEEN means that the line was known, and is now forgotten
    TASK_LOOK,    // changes nothing, and knows only what is settled
    TASK_PREVIEW, // changes nothing, and heeds others' claims; repeats are the caller's to find
};

static inline bool task_writes(enum task task) {
    return task != TASK_LOOK && task != TASK_PREVIEW;
}

// Only TASK_CLAIM and TASK_PREVIEW give BUSY and OWN, which are kinds of duplicate.
enum verdict {
    VERDICT_SEEN,
    VERDICT_NEW,
    VERDICT_BUSY,    // another process has claimed it, and may yet give it up
    VERDICT_OWN,     // this process has, perhaps for an earlier line of the same work
    VERDICT_NO_ROOM, // only with SCOPE_AT_ONCE: it is new, but the filter has all the claims it can
};

static inline const char *verdict_name(enum verdict verdict) {
    return verdict == VERDICT_NEW ? "new" : verdict == VERDICT_SEEN ? "seen" : "busy";
}

// Stands for one claim of this process, from when it is made until it is settled or released.
typedef uint32_t claim_handle;
#define NO_CLAIM 0

// Arrays with an item for each line.
struct work {
    struct digest *digests;
    char *details;          // what the filter's scheme needs beside the digest, if anything
    claim_handle *claims;   // after TASK_CLAIM, for the new lines; NO_CLAIM for the others
    uint32_t *absent_since; // the cache's generation in which no part had the line; or 0
    uint8_t *verdicts;
    uint32_t count;
    uint32_t detail_size;
    uint32_t capacity; // 0 in a slice
};

// The bytes that a work takes for each line.
size_t work_line_size(const struct settings *settings);

// An empty work with room for so many lines.
struct work work_new(const struct settings *settings, uint32_t capacity);
void work_free(struct work *work);

// Adds a line, from the text that is compared.
void work_add(struct work *work, const struct settings *settings, struct span key);

static inline char *work_detail(const struct work *work, uint32_t line) {
    return work->details + (size_t)line * work->detail_size;
}

// The lines from `first` up to `end`, in the same arrays.
static inline struct work work_slice(const struct work *work, uint32_t first, uint32_t end) {
    return (struct work){.digests = work->digests + first,
                         .details = work_detail(work, first),
                         .claims = work->claims + first,
                         .absent_since = work->absent_since + first,
                         .verdicts = work->verdicts + first,
                         .count = end - first,
                         .detail_size = work->detail_size};
}

uint32_t work_count_verdicts(const struct work *work, enum verdict verdict);
