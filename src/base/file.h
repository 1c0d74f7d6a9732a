// Whole reads and writes on a file descriptor, and waits for one. On failure errno holds the cause.
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

// A descriptor that does not block is waited for, until a signal asks for an end.
bool write_all(int fd, const void *data, size_t size);
bool write_all_at(int fd, const void *data, size_t size, uint64_t offset);

// The number of bytes read, which is less than `size` only at the end of the file; -1 on failure.
ssize_t read_all_at(int fd, void *data, size_t size, uint64_t offset);

// An open file in $TMPDIR that has no name, so that it goes with the process; -1 on failure.
int open_scratch_file(void);

// Gives a new file the other's mode and group, or where it cannot have that group, no rights for
// one.
bool copy_permissions(int fd, const struct stat *other);

static inline bool is_one_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// How long to wait for a silent peer is the caller's policy; those who wait only ask.
struct wait_policy {
    bool (*has_expired)(void *context, int64_t silence);
    void *context;
};

// Waits until one of the descriptors is ready. False if the wait expires first.
bool poll_with_policy(struct pollfd *fds, nfds_t count, const struct wait_policy *policy);
