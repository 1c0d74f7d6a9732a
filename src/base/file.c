#include "base/file.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define CHECK_INTERVAL_MS 50

// A negative offset means the file's own position.
static bool write_from(int fd, const char *data, size_t size, off_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = offset < 0 ? write(fd, data + done, size - done)
                                   : pwrite(fd, data + done, size - done, offset + (off_t)done);
        if (count < 0 && errno == EAGAIN && !signals_stop()) {
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, CHECK_INTERVAL_MS);
        } else if (count < 0 && errno != EINTR) {
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool write_all(int fd, const void *data, size_t size) {
    return write_from(fd, data, size, -1);
}

bool write_all_at(int fd, const void *data, size_t size, uint64_t offset) {
    return write_from(fd, data, size, (off_t)offset);
}

ssize_t read_all_at(int fd, void *data, size_t size, uint64_t offset) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0) {
            break;
        }
        if (count < 0 && errno != EINTR) {
            return -1;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return (ssize_t)done;
}

int open_scratch_file(void) {
    const char *folder = getenv("TMPDIR");
    struct buffer path = {0};
    buffer_printf(&path, "%s/bfdedup.XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkostemp(path.data, O_CLOEXEC);
    if (fd >= 0) {
        unlink(path.data);
    }
    buffer_free(&path);
    return fd;
}

bool copy_permissions(int fd, const struct stat *other) {
    bool has_group = fchown(fd, (uid_t)-1, other->st_gid) == 0;
    // EPERM is from a file system that has no modes, such as FAT.
    return fchmod(fd, other->st_mode & (has_group ? 0777 : 0707)) == 0 || errno == EPERM;
}

bool poll_with_policy(struct pollfd *fds, nfds_t count, const struct wait_policy *policy) {
    int64_t start = clock_steady();
    while (poll(fds, count, CHECK_INTERVAL_MS) <= 0) {
        if (policy->has_expired(policy->context, clock_steady() - start)) {
            return false;
        }
    }
    return true;
}
