// What every kind of compression or archive has in common, so that they can be stacked.
#pragma once

#include "base/error.h"
#include "input/flow.h"

// What an unpacker shares with its caller.
struct packed {
    struct queue bytes; // the caller moves and refills these only after FLOW_WAIT
    bool is_whole;      // no more bytes will come

    // The memory for the format's window or dictionary. A step that raises it returns before
    // taking the memory, so that the caller can announce or refuse it.
    uint64_t window_size;

    // In an archive, the member whose bytes come next; valid until the next step. The caller sets
    // it to NULL to go on to the next member.
    const char *member;
    bool is_broken; // the failure of that member is the archive's too
};

struct unpacker {
    void *(*open)(const char *format, struct error *error); // NULL on failure
    // Adds to `out`, which is NULL between the members of an archive. FLOW_WAIT asks for more
    // packed bytes. FLOW_END and FLOW_FAILED are said of the member, if there is one.
    enum flow (*step)(void *state, struct packed *packed, struct queue *out, struct error *error);
    void (*close)(void *state);
};

extern const struct unpacker GZIP_UNPACKER;
extern const struct unpacker ZSTD_UNPACKER;
extern const struct unpacker LIBARCHIVE_UNPACKER; // xz, bzip2, lz4, zip and tar

static inline enum flow fail_flow(struct error *error, const char *cause) {
    fail(error, "%s", cause);
    return FLOW_FAILED;
}

static inline enum flow fail_damaged(struct error *error, const char *format, const char *detail) {
    fail(error, "the %s data is damaged (%s)", format, detail);
    return FLOW_FAILED;
}
