#include "base/signals.h"

#include "base/clock.h"

#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

static volatile sig_atomic_t first_stop;
static volatile sig_atomic_t stop_count;
static volatile sig_atomic_t has_query;

static void note(int number) {
    if (number == SIGUSR1) {
        has_query = true;
    } else if (number != SIGALRM) {
        first_stop = first_stop ? first_stop : number;
        stop_count++;
    }
}

void signals_watch(void) {
    struct sigaction action = {.sa_handler = note};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGALRM, &action, NULL);

    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) { // not under nohup
        sigaction(SIGHUP, &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    // Leases are renewed on the tick, so a mask that was inherited must not hold it back.
    sigset_t tick;
    sigemptyset(&tick);
    sigaddset(&tick, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &tick, NULL);
}

int signals_stop(void) {
    return first_stop;
}

int signals_stop_count(void) {
    return stop_count;
}

void signals_note_closed_pipe(void) {
    first_stop = first_stop ? first_stop : SIGPIPE;
}

bool signals_take_query(void) {
    if (!has_query) {
        return false;
    }
    has_query = false;
    return true;
}

void signals_tick(int64_t interval) {
    struct timeval time = {interval / SECOND, interval % SECOND};
    setitimer(ITIMER_REAL, &(struct itimerval){time, time}, NULL);
}
