#include "engine/owner.h"

#include "base/codec.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIELDS_FROM_STATE_TO_START 19 // in /proc/PID/stat

static bool read_text(const char *path, char *text, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read_all_at(fd, text, size - 1, 0);
    if (fd >= 0) {
        close(fd);
    }
    text[count > 0 ? count : 0] = '\0';
    return count > 0;
}

struct process {
    uint64_t pid;
    char state;
    uint64_t started;
};

static bool read_process(const char *path, struct process *process) {
    char text[1024];
    const char *field = read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!field || strlen(field) < 3) {
        return false;
    }
    *process = (struct process){.pid = strtoull(text, NULL, 10), .state = field[2]};
    for (int i = 0; field && i <= FIELDS_FROM_STATE_TO_START; i++) {
        field = strchr(field + 1, ' ');
    }
    process->started = field ? strtoull(field, NULL, 10) : 0;
    return field != NULL;
}

// Process numbers and start times mean the same only within one boot and one pair of namespaces.
static uint64_t host_id(void) {
    char names[3][64] = {0};
    if (!read_text("/proc/sys/kernel/random/boot_id", names[0], sizeof names[0]) ||
        readlink("/proc/self/ns/pid", names[1], sizeof names[1]) <= 0 ||
        (readlink("/proc/self/ns/time", names[2], sizeof names[2]) <= 0 && errno != ENOENT)) {
        return 0;
    }
    return checksum_of((struct span){(const char *)names, sizeof names});
}

struct owner owner_of_this_process(void) {
    struct owner owner = {.worker = random_id(), .pid = (uint32_t)getpid()};
    struct process self;
    // A /proc that was mounted for another namespace shows other numbers.
    if (read_process("/proc/self/stat", &self) && self.pid == owner.pid) {
        owner.host = host_id();
        owner.started = self.started;
    }
    return owner;
}

enum liveness owner_liveness(const struct owner *self, const struct owner *other) {
    if (self->host == 0 || other->host != self->host || (pid_t)other->pid <= 0) {
        return LIVENESS_UNKNOWN;
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/stat", other->pid);
    struct process process;
    if (read_process(path, &process)) {
        bool has_ended = process.state == 'Z' || process.state == 'X';
        return has_ended || process.started != other->started ? LIVENESS_DEAD : LIVENESS_ALIVE;
    }
    // /proc can be mounted to hide other users' processes.
    return kill((pid_t)other->pid, 0) != 0 && errno == ESRCH ? LIVENESS_DEAD : LIVENESS_UNKNOWN;
}
