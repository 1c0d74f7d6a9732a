// Signals only leave a note, and interrupt the system call that the main thread is in.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Notes SIGINT, SIGTERM, SIGHUP and SIGUSR1, and turns SIGPIPE and SIGXFSZ into write errors.
void signals_watch(void);

// The first signal that asked for an end, or 0; and how many have.
int signals_stop(void);
int signals_stop_count(void);

// For a write that failed with EPIPE.
void signals_note_closed_pipe(void);

// Whether SIGUSR1 came since the last call.
bool signals_take_query(void);

// Interrupts blocked system calls at this interval; 0 ends that.
void signals_tick(int64_t interval);
