#include "input/rejects.h"

#include "base/file.h"

#include <errno.h>
#include <pthread.h>

// A record below this size goes out in one write, so that workers can share the file.
#define PENDING_LIMIT (64 * KIB)

// The reader and the commands' sink reject records on different threads.
static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;

static void write_out(struct rejects *rejects, struct span bytes) {
    if (rejects->write_errno == 0 && !write_all(rejects->fd, bytes.data, bytes.size)) {
        rejects->write_errno = errno;
    }
}

static void write_pending(struct rejects *rejects) {
    pthread_mutex_lock(&file_lock);
    write_out(rejects, buffer_span(&rejects->pending));
    pthread_mutex_unlock(&file_lock);
    rejects->pending.size = 0;
}

void rejects_add_long(struct rejects *rejects, int fd, uint64_t size, struct span rest) {
    if (!rejects->path) {
        return;
    }
    write_pending(rejects);
    pthread_mutex_lock(&file_lock);
    char *piece = buffer_reserve(&rejects->pending, PENDING_LIMIT);
    for (uint64_t done = 0; done < size && rejects->write_errno == 0; done += PENDING_LIMIT) {
        ssize_t count = read_all_at(fd, piece, MIN(PENDING_LIMIT, size - done), done);
        rejects->write_errno = count < 0 ? errno : 0;
        write_out(rejects, (struct span){piece, (size_t)count});
    }
    write_out(rejects, rest);
    write_out(rejects, (struct span){&rejects->terminator, 1});
    pthread_mutex_unlock(&file_lock);
}

void rejects_add(struct rejects *rejects, struct span record) {
    if (record.size >= PENDING_LIMIT) {
        rejects_add_long(rejects, -1, 0, record);
    } else if (rejects->path) {
        if (rejects->pending.size + record.size >= PENDING_LIMIT) {
            write_pending(rejects);
        }
        buffer_append(&rejects->pending, record.data, record.size);
        buffer_append(&rejects->pending, &rejects->terminator, 1);
    }
}

bool rejects_flush(struct rejects *rejects, struct error *error) {
    if (rejects->pending.size > 0) {
        write_pending(rejects);
    }
    return rejects->write_errno == 0 || fail(error, "cannot write the rejects file %s: %s",
                                             rejects->path, strerror(rejects->write_errno));
}
