// Where the selected lines of a batch go. A sink settles and counts each when its fate is final.
#pragma once

#include "run/batch.h"
#include "run/state.h"

struct sink {
    // Attends to commands that have ended. It is called before each wait, and may be NULL.
    bool (*tend)(struct sink *sink, struct error *error);
    // Takes the classified lines from `first` up to `end`, of which at most `room` are new.
    bool (*deliver)(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                    struct error *error);
    // Waits for its commands, whatever has ended the run, and frees it. Tells run_fail().
    void (*close)(struct sink *sink);

    uint32_t room;    // how many new lines it can take now
    int64_t room_at;  // when it will have room without any command ending; or 0
    size_t memory;    // the most that it holds
    bool may_be_slow; // so that batches had better start small
};

// exec.h has the third.
struct sink *output_sink_open(struct run *run); // standard output, or nowhere
struct sink *pipe_sink_open(struct run *run);   // the standard input of one command
