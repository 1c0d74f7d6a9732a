// Copies of the lines that wait for their sites' turns (schedule.h). None of them is claimed.
#pragma once

#include "journal/entries.h"
#include "run/batch.h"
#include "run/schedule.h"

// Set the schedule's first fields and the limit, and leave the rest zero.
struct backlog {
    struct schedule schedule;
    size_t memory_limit; // which may change at any time

    struct buffer log; // the lines in their order, with gaps where they have had their turns
    size_t gap_size;
    struct span lent_text;   // of a line that was too long to copy, and is still its batch's
    struct entries expected; // the lines' fingerprints, which are ENTRY_FREE after their turns
    uint32_t expected_count;
};

void backlog_free(struct backlog *backlog);

// The most that it will hold if the batch's lines are added.
size_t backlog_memory_with(const struct backlog *backlog, const struct batch *batch);

static inline bool backlog_is_empty(const struct backlog *backlog) {
    return backlog->schedule.lines.used_count == 0;
}

// Announces a line that is to be added. False for a repeat of one that has not had its turn yet.
bool backlog_expect(struct backlog *backlog, const struct digest *digest);

// Whether it can take a line with so much text. An empty one takes any size, and then has no room
// until that line's turn is over. A batch must stay valid until there is room for size 0.
bool backlog_make_room(struct backlog *backlog, size_t size);
void backlog_add(struct backlog *backlog, const struct batch *batch, uint32_t line);

// The line whose turn it is, as a batch of one.
struct turn {
    struct batch batch;
    uint32_t ends[2];
    struct origin origin;
    claim_handle claim;
    uint32_t absent_since;
    uint8_t verdict;
};

// As the schedule's. The turn is valid until its end.
void backlog_begin_turn(struct backlog *backlog, struct turn *turn);
void backlog_end_turn(struct backlog *backlog);
