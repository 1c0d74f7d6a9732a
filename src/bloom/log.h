// A shard's log, as stored and as a process mirrors it.
#pragma once

#include "bloom/entry.h"
#include "bloom/head.h"

#define LOG_HEADER_SIZE 8 // so that even an empty log has a length to check
#define LOG_ENTRY_SIZE 12

static inline size_t log_size(uint32_t count) {
    return LOG_HEADER_SIZE + (size_t)count * LOG_ENTRY_SIZE;
}

// Starts a new generation, and puts its header in `bytes`.
void log_restart(struct log_state *state, struct buffer *bytes);

// Appends the stored form of the entries to `bytes`, and counts them into the state.
void log_encode(struct log_state *state, const struct entry *entries, size_t count,
                struct buffer *bytes);

// What a process has read of a log. Settled entries may have left it for a copy of the open layer.
struct log_mirror {
    struct log_state state;
    struct buffer entries; // in order of position
    uint32_t absorbed_count;
};

void mirror_reset(struct log_mirror *mirror, uint64_t generation);

// Whether reading the log's tail could bring the mirror up to this head.
bool mirror_can_follow(const struct log_mirror *mirror, const struct head *head);

// Takes in stored entries. False unless the mirror then equals `expected`.
bool mirror_read(struct log_mirror *mirror, struct span tail, const struct log_state *expected);

// Adds entries that this process has appended, which brought the log to `state`.
void mirror_add(struct log_mirror *mirror, const struct entry *entries, size_t count,
                const struct log_state *state);

// Neighbouring entries of a mirror that one claim covers, or none.
struct log_run {
    struct entry *entries;
    size_t count;
    struct claim *claim; // NULL if they are settled
    uint32_t next_claim;
    size_t end;
};

// Steps through the runs in order. Start with a run that is all zero.
bool mirror_next_run(const struct log_mirror *mirror, const struct head *head, struct log_run *run);

// Leaves out the settled entries, and counts them as absorbed.
void mirror_drop_settled(struct log_mirror *mirror, const struct head *head);
