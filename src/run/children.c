#include "run/children.h"

#include "base/signals.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

unsigned children_slot_of(const struct children *children, pid_t pid) {
    unsigned slot = 0;
    while (slot < MAX_JOBS && children->pids[slot] != pid) {
        slot++;
    }
    return slot;
}

// Returns 0 or an errno. The command ignores the signals that bfdedup was started to ignore, as
// under nohup, and not those that it ignores for its own sake.
static int spawn(pid_t *pid, char *const *arguments, struct streams streams) {
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int cause = posix_spawn_file_actions_adddup2(&actions, streams.input_fd, STDIN_FILENO);
    if (cause == 0 && streams.output_fd >= 0) {
        cause = posix_spawn_file_actions_adddup2(&actions, streams.output_fd, STDOUT_FILENO);
    }
    if (cause == 0) {
        cause = posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

// The shell runs a script that has no #! line. The arguments are not part of its own script.
static int spawn_by_shell(pid_t *pid, char *const *arguments, struct streams streams) {
    static const char *const shell[] = {"/bin/sh", "-c", "exec \"$0\" \"$@\""};
    struct buffer words = {0};
    buffer_append(&words, shell, sizeof shell);
    do {
        buffer_append(&words, arguments, sizeof *arguments);
    } while (*arguments++);
    int cause = spawn(pid, (char **)words.data, streams);
    buffer_free(&words);
    return cause;
}

bool children_start(struct children *children, unsigned slot, char *const *arguments,
                    struct streams streams, struct error *error) {
    pid_t pid = 0;
    int cause = spawn(&pid, arguments, streams);
    cause = cause == ENOEXEC ? spawn_by_shell(&pid, arguments, streams) : cause;
    if (cause != 0) {
        fail(error, "cannot run '%s': %s", arguments[0], strerror(cause));
        errno = cause;
        return false;
    }
    if (signals_stop() == SIGINT) {
        kill(pid, SIGINT); // it may have started just too late for a Ctrl-C
    }
    children->pids[slot] = pid;
    children->count++;
    return true;
}

bool children_reap(struct children *children, unsigned *slot, int *status) {
    // A shell that became this process may have left it children of its own.
    for (pid_t pid; children->count > 0 && (pid = waitpid(-1, status, WNOHANG)) > 0;) {
        *slot = children_slot_of(children, pid);
        if (*slot < MAX_JOBS) {
            children->pids[*slot] = 0;
            children->count--;
            return true;
        }
    }
    return false;
}

void children_pass_signal(struct children *children) {
    int signal_count = signals_stop_count();
    for (unsigned slot = 0; slot < MAX_JOBS; slot++) {
        if (children->pids[slot] && signal_count > children->passed_signal_count) {
            signals_pass_stop(children->pids[slot]);
        }
    }
    children->passed_signal_count = signal_count;
}

bool fail_command(struct error *error, const char *command, int status) {
    if (WIFSIGNALED(status)) {
        return fail(error, "'%s' was killed by signal %d (%s)", command, WTERMSIG(status),
                    strsignal(WTERMSIG(status)));
    }
    return fail(error, "'%s' exited with status %d", command, WEXITSTATUS(status));
}
