// A command with a pipe to its standard input and one from its standard output. Any failure exits.
#pragma once

#include "base/file.h"

#include <bsd/err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct child {
    pid_t pid;
    int input;
    FILE *output;
};

static inline struct child child_start(char **command) {
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0) {
        err(2, "pipe");
    }
    struct child child = {fork(), input[1], fdopen(output[0], "r")};
    if (child.pid < 0) {
        err(2, "fork");
    }
    if (child.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); // so that a failed run leaves no worker behind
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    close(input[0]);
    close(output[1]);
    return child;
}

static inline void child_write(const struct child *child, const char *start, const char *end) {
    if (!write_all(child->input, start, (size_t)(end - start))) {
        err(2, "write");
    }
}

static inline void child_read_line(const struct child *child, char *line, int size) {
    if (!fgets(line, size, child->output)) {
        errx(2, "a worker ended before it answered");
    }
}

// Once its input is closed: it must print no more, and exit with 0.
static inline void child_wait(const struct child *child) {
    int status;
    if (fgetc(child->output) != EOF || waitpid(child->pid, &status, 0) < 0 || status != 0) {
        errx(2, "a worker failed, or printed too much");
    }
    fclose(child->output);
}
