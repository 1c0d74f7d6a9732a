#include "run/children.h"

#include "base/memory.h"
#include "base/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void children_init(struct children *children, unsigned slot_count) {
    *children =
        (struct children){.pids = allocate(slot_count, sizeof(pid_t)), .slot_count = slot_count};
    signals_watch_children();
    sigset_t signals;
    posix_spawnattr_init(&children->attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&children->attributes, &signals);
    sigfillset(&signals);
    sigdelset(&signals, SIGHUP); // nohup holds for them too
    posix_spawnattr_setsigdefault(&children->attributes, &signals);
    posix_spawnattr_setflags(&children->attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

void children_free(struct children *children) {
    posix_spawnattr_destroy(&children->attributes);
    free(children->pids);
}

// The number of slots if it is in none.
static unsigned slot_of(const struct children *children, pid_t pid) {
    unsigned slot = 0;
    while (slot < children->slot_count && children->pids[slot] != pid) {
        slot++;
    }
    return slot;
}

unsigned children_free_slot(const struct children *children) {
    return slot_of(children, 0);
}

bool children_start(struct children *children, unsigned slot, char *const *arguments, int input_fd,
                    struct error *error) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t pid = 0;
    int cause = posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);
    if (cause == 0) {
        cause =
            posix_spawnp(&pid, arguments[0], &actions, &children->attributes, arguments, environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    if (cause != 0) {
        fail(error, "cannot run '%s': %s", arguments[0], strerror(cause));
        errno = cause;
        return false;
    }
    children->pids[slot] = pid;
    children->count++;
    return true;
}

bool children_reap(struct children *children, unsigned *slot, int *status) {
    // A shell that became this process may have left it children of its own.
    for (pid_t pid; children->count > 0 && (pid = waitpid(-1, status, WNOHANG)) > 0;) {
        *slot = slot_of(children, pid);
        if (*slot < children->slot_count) {
            children->pids[*slot] = 0;
            children->count--;
            return true;
        }
    }
    return false;
}

void children_pass_signal(struct children *children) {
    int signal_count = signals_stop_count();
    for (unsigned slot = 0; slot < children->slot_count; slot++) {
        if (children->pids[slot] && signal_count > children->passed_signal_count) {
            kill(children->pids[slot], signals_latest_stop());
        }
    }
    children->passed_signal_count = signal_count;
}

void children_wait(struct children *children, struct run *run) {
    children_pass_signal(children);
    run_linger(run);
}

bool fail_command(struct error *error, const char *command, int status) {
    if (WIFSIGNALED(status)) {
        return fail(error, "'%s' was killed by signal %d (%s)", command, WTERMSIG(status),
                    strsignal(WTERMSIG(status)));
    }
    return fail(error, "'%s' exited with status %d", command, WEXITSTATUS(status));
}
