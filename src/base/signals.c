#include "base/signals.h"

#include "base/clock.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t first_stop;
static volatile sig_atomic_t latest_stop;
static volatile sig_atomic_t stop_count;
static volatile sig_atomic_t is_latest_stop_typed;
static volatile sig_atomic_t has_query;
static int wake_fd = -1; // readable once a signal has come, even just before a wait
static int64_t tick_interval;
static int64_t deferred_since;

static void note(int number, siginfo_t *info, void *context) {
    (void)context;
    if (number == SIGALRM) {
        return;
    }
    if (number == SIGUSR1) {
        has_query = true;
    } else if (number != SIGCHLD) {
        first_stop = first_stop ? first_stop : number;
        latest_stop = number;
        is_latest_stop_typed = number == SIGINT && info->si_code == SI_KERNEL;
        stop_count++;
    }
    int saved = errno;
    eventfd_write(wake_fd, 1); // NOLINT(bugprone-signal-handler): it is write()
    errno = saved;
}

static void watch(int number, int flags) {
    struct sigaction action = {.sa_sigaction = note, .sa_flags = SA_SIGINFO | flags};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

// nohup ignores SIGHUP, and a script SIGINT for its background jobs, so that those go on.
static void watch_unless_ignored(int number) {
    struct sigaction inherited;
    if (sigaction(number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) {
        watch(number, 0);
    }
}

bool signals_watch(void) {
    if ((wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        return false;
    }
    watch_unless_ignored(SIGINT);
    watch_unless_ignored(SIGTERM);
    watch_unless_ignored(SIGHUP);
    watch(SIGUSR1, 0);
    watch(SIGALRM, 0);
    watch(SIGCHLD, SA_RESTART | SA_NOCLDSTOP);
    // The run itself depends on these two, so an inherited mask must not hold them back.
    sigset_t needed;
    sigemptyset(&needed);
    sigaddset(&needed, SIGALRM);
    sigaddset(&needed, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &needed, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return true;
}

int signals_stop(void) {
    return first_stop;
}

// A terminal sends Ctrl-C to the whole process group, and a second could force a command to stop.
void signals_pass_stop(pid_t pid) {
    if (!is_latest_stop_typed || getpgid(pid) != getpgrp()) {
        kill(pid, latest_stop);
    }
}

int signals_stop_count(void) {
    return stop_count;
}

void signals_defer_stop(bool defers) {
    deferred_since = defers ? clock_steady() : 0;
}

int64_t signals_deferred_since(void) {
    return deferred_since;
}

bool signals_must_stop(void) {
    return deferred_since ? stop_count > 1 : first_stop != 0;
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
    if (interval != tick_interval) {
        struct timeval time = {interval / SECOND, interval % SECOND};
        setitimer(ITIMER_REAL, &(struct itimerval){time, time}, NULL);
        tick_interval = interval;
    }
}

void signals_wait(struct pollfd *awaited, int64_t deadline) {
    struct pollfd fds[] = {{wake_fd, POLLIN, 0}, awaited ? *awaited : (struct pollfd){-1, 0, 0}};
    int64_t time = deadline == INT64_MAX ? 0 : deadline - clock_steady();
    time = MAX(time, 0);
    struct timespec timeout = {time / SECOND, time % SECOND * 1000};
    if (ppoll(fds, 2, deadline == INT64_MAX ? NULL : &timeout, NULL) < 0) {
        signals_tick(0);
    }
    if (fds[0].revents) {
        eventfd_read(wake_fd, &(eventfd_t){0});
    }
    if (awaited) {
        awaited->revents = fds[1].revents;
    }
}
