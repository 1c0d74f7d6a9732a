// Signals only leave a note, and interrupt the system call that the main thread is in.
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Notes SIGINT, SIGTERM, SIGHUP and SIGUSR1, and turns SIGPIPE and SIGXFSZ into write errors.
// The first three stay ignored if they are. False, with errno, if it cannot.
bool signals_watch(void);

// The first signal that asked for an end, or 0; and how many have.
int signals_stop(void);
int signals_stop_count(void);

// Sends the latest of them to a child, unless that has had it from the terminal.
void signals_pass_stop(pid_t pid);

// While delivered lines are being recorded, it takes a second signal to end a wait.
void signals_defer_stop(bool defers);
int64_t signals_deferred_since(void); // by the steady clock; 0 if it is not
bool signals_must_stop(void);

// For a write that failed with EPIPE.
void signals_note_closed_pipe(void);

// Whether SIGUSR1 came since the last call.
bool signals_take_query(void);

// Interrupts blocked system calls at this interval; 0 ends that. So does a tick that finds the
// process in signals_wait(), so that it is cheap to ask before each write, and idling stays quiet.
void signals_tick(int64_t interval);

// Sleeps until `awaited` (or NULL) is ready, the steady clock reaches the deadline (INT64_MAX:
// never), a child ends, or a signal comes. One that has come since the last call ends it at once.
void signals_wait(struct pollfd *awaited, int64_t deadline);
