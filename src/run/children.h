// The commands that a sink has running, each in a numbered slot.
#pragma once

#include "run/run.h"

#include <spawn.h>

struct children {
    pid_t *pids; // 0 in a free slot
    unsigned slot_count;
    unsigned count;
    int passed_signal_count;
    posix_spawnattr_t attributes;
};

void children_init(struct children *children, unsigned slot_count);
void children_free(struct children *children);

// There must be one.
unsigned children_free_slot(const struct children *children);

// Starts a command with `input_fd` as its standard input, and with signals as a shell would leave
// them. A failure leaves its cause in errno too.
bool children_start(struct children *children, unsigned slot, char *const *arguments, int input_fd,
                    struct error *error);

// Frees the slot of one that has ended, and gives its wait status. False if none has.
bool children_reap(struct children *children, unsigned *slot, int *status);

// Sends them all the signal that has asked for an end, if one has since the last call.
void children_pass_signal(struct children *children);

// Does that, and sleeps until one may have ended.
void children_wait(struct children *children, struct run *run);

// Says how a command ended: "'curl' exited with status 22". Returns false.
bool fail_command(struct error *error, const char *command, int status);
