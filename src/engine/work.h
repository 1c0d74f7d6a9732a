// Lines as the engine sees them: their digests, and what it makes of each.
#pragma once

#include "bloom/layer.h"
#include "bloom/simplehash.h"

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

// Only TASK_CLAIM and TASK_PREVIEW give the last two, which are kinds of duplicate.
enum verdict {
    VERDICT_SEEN,
    VERDICT_NEW,
    VERDICT_BUSY, // another process has claimed it, and may yet give it up
    VERDICT_OWN,  // this process has, perhaps for an earlier line of the same work
};

// The caller owns the arrays.
struct work {
    struct digest *digests;
    uint32_t *bit_offsets; // work_offset_count() for each line
    uint8_t *verdicts;
    uint32_t count;
};

// A simplehash line is named by its bits as well as by its digest. 0 for the default scheme.
static inline size_t work_offset_count(const struct settings *settings) {
    return settings->seeds.count;
}

// Sets one line from the text that is compared.
static inline void work_set_line(const struct work *work, const struct settings *settings,
                                 uint32_t line, struct span key) {
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        uint32_t *offsets = work->bit_offsets + line * work_offset_count(settings);
        work->digests[line] = simplehash_digest(settings, key, offsets);
    } else {
        work->digests[line] = digest_of(key, settings->shard_count);
    }
}

// The lines from `first` up to `end`, in the same arrays.
static inline struct work work_slice(const struct work *work, const struct settings *settings,
                                     uint32_t first, uint32_t end) {
    size_t skipped = first * work_offset_count(settings);
    return (struct work){work->digests + first,
                         skipped ? work->bit_offsets + skipped : work->bit_offsets,
                         work->verdicts + first, end - first};
}
