// What the files of the local store share.
#pragma once

#include "store/local_space.h"
#include "store/local_store.h"

// Follows a layer or a bitmap, and holds the filter's id. Without it, a file that was cut short
// and then extended by a running writer would read as layers of zeros.
#define END_MARK_SIZE sizeof(uint64_t)

struct turn {
    bool is_ours;
    int64_t busy_since; // 0 unless the last try found it taken
};

struct local_store {
    struct store store;
    const char *path; // NULL for a scratch file
    struct buffer description;
    bool is_writable;
    uint64_t source_id; // of an export

    int fd;                  // -1 while closed
    struct buffer temporary; // the file's name until it is published
    bool has_written;
    struct table table;
    struct space space;
    struct turn *turns; // for each shard
};

static inline struct local_store *as_local(struct store *store) {
    return (struct local_store *)store;
}

// local_store.c: whether the file is still there, and still this filter's.
bool local_check_file(struct local_store *local, struct error *error);

// local_shards.c
bool local_read_heads(struct store *store, struct head_read *reads, size_t count, int64_t lock_time,
                      struct error *error);
bool local_read_ranges(struct store *store, struct range_read *reads, size_t count,
                       struct error *error);
bool local_commit(struct store *store, struct commit *commits, size_t count, struct error *error);

// local_commit.c: sets the outcome. The caller unpins.
bool local_commit_one(struct local_store *local, struct commit *commit, struct error *error);
