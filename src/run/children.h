// The commands that a sink has running, each in a numbered slot.
#pragma once

#include "run/options.h"

// All zero is none.
struct children {
    pid_t pids[MAX_JOBS]; // 0 in a free slot
    unsigned count;
    int passed_signal_count;
};

// MAX_JOBS if it is in none. A pid of 0 finds a free slot.
unsigned children_slot_of(const struct children *children, pid_t pid);

// What a command gets as its standard input and output.
struct streams {
    int input_fd;
    int output_fd; // -1 for this process's own
};

// A failure leaves its cause in errno too.
bool children_start(struct children *children, unsigned slot, char *const *arguments,
                    struct streams streams, struct error *error);

// Frees the slot of one that has ended, and gives its wait status. False if none has.
bool children_reap(struct children *children, unsigned *slot, int *status);

// Sends them all the signal that has asked for an end, if one has since the last call.
void children_pass_signal(struct children *children);

// Says how a command ended: "'curl' exited with status 22". Returns false.
bool fail_command(struct error *error, const char *command, int status);
