// Which runs of a range merge, and when a range splits: functions of sizes alone.
//
// All ranges fill at the same pace. If they all had the same limits, they would all merge or split
// in the same fold, and one short job would pay for rewriting the whole filter. So each has its
// own.
#pragma once

#include "bloom/head.h"

// The least at which a range splits. Its runs then take about 2.5 MiB.
#define RANGE_ENTRIES 600000

struct policy {
    double ratio;        // from 2 to 4
    size_t most_entries; // from `least_limit` to twice that
};

struct policy policy_of(uint32_t shard, const struct range *range, size_t least_limit);

// New entries are merged with each newest run that is not `ratio` times as large as the result so
// far. So a range has log N runs, and an entry is written log N times. With a ratio of 2:
//
//     runs of 64, 16, 4, and 1 new entry     64, 16, 4, 1     none merges
//     runs of 64, 16, 4, and 3 new entries   64, 16, 7        4 is less than twice 3
//     runs of 64, 16, 7, and 4 new entries   64, 27           and then 16 is less than twice 11
//
// A large run must be twice that, since a probe of it waits for memory as long as five writes take.
// Returns how many of the runs, which are oldest first, stay as they are.
size_t policy_kept_count(double ratio, const struct part *runs, size_t run_count, size_t new_count);
