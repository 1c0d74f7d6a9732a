#include "input/rejects.h"

#include "base/file.h"

#include <errno.h>

// A record below this size goes out in one write, so that workers can share the file.
#define PENDING_LIMIT (64 * KIB)

static void write_out(struct rejects *rejects, struct span bytes) {
    if (bytes.size > 0 && rejects->write_errno == 0 &&
        !write_all(rejects->fd, bytes.data, bytes.size)) {
        rejects->write_errno = errno;
    }
}

static void write_pending(struct rejects *rejects) {
    write_out(rejects, buffer_span(&rejects->pending));
    rejects->pending.size = 0;
}

void rejects_finish(struct rejects *rejects) {
    if (rejects->is_in_record) {
        rejects_add(rejects, span_of(""));
    }
    write_pending(rejects);
    buffer_free(&rejects->pending);
}

void rejects_add_piece(struct rejects *rejects, struct span piece) {
    if (!rejects->path) {
        return;
    }
    if (rejects->pending.size + piece.size > PENDING_LIMIT) {
        write_pending(rejects);
    }
    if (piece.size > PENDING_LIMIT) {
        write_out(rejects, piece);
    } else {
        buffer_append(&rejects->pending, piece.data, piece.size);
    }
    rejects->is_in_record = true;
}

void rejects_add(struct rejects *rejects, struct span record) {
    if (rejects->path) {
        rejects_add_piece(rejects, record);
        buffer_append(&rejects->pending, &rejects->terminator, 1);
        rejects->is_in_record = false;
    }
}

bool rejects_flush(struct rejects *rejects, struct error *error) {
    write_pending(rejects);
    return rejects->write_errno == 0 || fail(error, "cannot write the rejects file %s: %s",
                                             rejects->path, strerror(rejects->write_errno));
}
