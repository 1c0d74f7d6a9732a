// Decides whose turn it is under --site-jobs and --site-delay. It does no I/O, and reads no clock.
//
// A site is ready if it has a line waiting, runs fewer commands than it may, and its last start is
// at least the delay ago. Each site's lines keep their order.
//
// Of the ready sites, the one that is due first gets the turn. The larger a site's share of the
// waiting lines, the sooner after its last turn it is due, so all sites finish at about the same
// time. (In the order of the input, the last sites of a sorted list would be left to wait out their
// delays alone.) Every site is due within a bounded number of turns, so none starves.
#pragma once

#include "base/buffer.h"

// And as many sites, of which some may only be running commands or waiting out their delay.
#define MOST_WAITING_LINES (1U << 20)

// Structs that are known by their number, from 1. Those that are given back are used again.
struct pool {
    struct buffer items;
    uint32_t first_free;
    uint32_t used_count;
};

// Set the first two, and leave the rest zero.
struct schedule {
    uint32_t most_jobs; // of one site
    int64_t delay;

    struct pool lines;
    struct pool sites;
    uint64_t turn_count;
    uint32_t *buckets;      // of the sites, by their hash
    struct buffer ready;    // those sites, as a heap with the one that is due first on top
    uint32_t first_resting; // the sites whose delay is not over, in the order in which it will be
    uint32_t last_resting;
    uint32_t turn; // the site whose turn it is; or 0
};

void schedule_free(struct schedule *schedule);

// What it holds, and the most that one more line adds to that.
size_t schedule_memory(const struct schedule *schedule);
#define SCHEDULE_MEMORY_PER_LINE 72

bool schedule_has_room(const struct schedule *schedule);

// Adds a line, which the caller knows by `name`. Returns its number, with which it can be renamed.
uint32_t schedule_add(struct schedule *schedule, uint64_t site_hash, uint32_t name);
void schedule_rename(struct schedule *schedule, uint32_t line, uint32_t name);

// Whether a line may start now. Time must not step back from one call to the next.
bool schedule_is_ready(struct schedule *schedule, int64_t now);

// When that may next change, if no command ends and no line comes; INT64_MAX for never.
int64_t schedule_next_change(const struct schedule *schedule);

// Once one is ready: takes out the line whose turn it is, and returns its name. A turn in which
// no command starts costs its site nothing.
uint32_t schedule_begin_turn(struct schedule *schedule);
void schedule_end_turn(struct schedule *schedule);

// A command has started in this turn. Returns what schedule_note_end() takes when it has ended.
uint32_t schedule_note_start(struct schedule *schedule, int64_t now);
void schedule_note_end(struct schedule *schedule, uint32_t site_number);
