// Where a filter lies. A store keeps a root record, and for each shard a head and some parts, and
// knows only where a record ends. A shard changes in two ways: by a commit, which happens only if
// the shard's stamp is still the one that was read; and, for the journal, by an append.
//
// Each call handles many shards in few round trips, and tries again by itself while
// the store is away. So every operation is safe to repeat.
#pragma once

#include "base/clock.h"
#include "base/file.h"
#include "journal/replay.h"

// The one policy for a store that fails or falls silent. Set the first two fields only.
struct retry {
    int64_t timeout;
    const struct observer *observer;

    int64_t failing_since; // 0 while all is well
    int64_t delay;
    bool has_warned;
    bool was_cut_short;        // the last wait was, by the timeout
    struct error last_failure; // once it has warned
};

// Pauses and returns true if the attempt failed and another should follow:
//     do { ok = attempt(error); } while (retry_again(retry, ok, error));
bool retry_again(struct retry *retry, bool has_succeeded, struct error *error);

// The wait_policy for the waits inside an attempt. Its context is the retry.
bool retry_has_expired(void *context, int64_t silence);

// Attempts in a row that another process's work has undone. All zero before the first.
struct conflicts {
    int64_t since;
    unsigned count;
};

// Notes one, and pauses if there have been several. Fails once they have gone on for the timeout.
bool retry_after_conflict(const struct retry *retry, struct conflicts *conflicts,
                          struct error *error);

enum finding_kind {
    FOUND_NOTHING,
    FOUND_FILTER,
    FOUND_BITMAP, // a plain string that no root describes
};

struct finding {
    enum finding_kind kind;
    struct settings settings; // of a filter
    uint64_t bitmap_size;
};

struct head_read {
    uint32_t shard;
    uint64_t stamp;
    struct buffer record; // empty if the shard does not exist
};

struct range_read {
    uint32_t shard;
    uint32_t part;
    uint32_t offset;
    uint32_t size;
    char *data;
    bool is_short; // the part is missing, or ends early; the rest of `data` is untouched
};

// Its bytes may reach a part even if their commit fails, so they must be harmless by themselves.
struct write {
    uint32_t part;     // at most one write for a part in a commit
    size_t size;       // of the part; 0 deletes it
    bool is_new;       // otherwise it has that size already
    struct span bytes; // all of a new part; but a new bitmap is zeros, or the one that exists
    size_t offset;
};

static inline struct write whole_part(uint32_t part, struct span bytes) {
    return (struct write){part, bytes.size, true, bytes, 0};
}

struct commit {
    uint32_t shard;
    uint64_t stamp;     // 0 if the shard must not exist yet; the new stamp once it is done
    uint64_t commit_id; // the store's own
    struct span head;
    const struct write *writes;
    size_t write_count;
    bool is_essential; // takes next to no room, and must get through when there is none
    bool is_done;      // false after a conflict
};

// A place between two records of a segment.
struct journal_cursor {
    uint32_t part;
    uint32_t offset;
    uint64_t mark; // the 8 stored bytes before it, by which a changed past shows
};

static inline struct journal_cursor segment_start(uint32_t number) {
    return (struct journal_cursor){segment_part(number), SEGMENT_HEADER_SIZE,
                                   load_u64(SEGMENT_MAGIC)};
}

#define MAX_TAIL_SIZE (2 * MAX_APPENDED_SIZE)

// Appends a record, if there is one, and reads what follows the cursor.
struct exchange {
    struct journal_cursor cursor; // moves past the tail
    struct buffer *record;        // or NULL. It may land twice; each try gets the time anew.
    bool is_essential;
    bool seals; // it may land only where the next segment exists for good

    struct buffer *buffer; // the caller's, for the tail to lie in
    struct span tail;      // whole records, with checksums that are right
    bool is_appended;      // if not, the cursor was too far behind
    bool has_more;
    bool is_broken; // the segment is gone, or does not continue at the cursor
};

// What a server tells of its own settings.
struct server_config {
    bool has_limit;
    uint64_t free_size;
    char evicting_policy[32]; // empty unless it can evict a filter's keys
    bool lacks_persistence;
};

struct store {
    const struct store_operations *operations;
    const char *description; // for messages: "filter 'name' in Redis at host:port"
    struct retry *retry;
    bool is_scratch;
    // The file in which the filter was found, or all zero. Before a filter is begun, set this to
    // its source's: a new local file then gives nobody but its owner a right that this denies.
    struct stat file_status;
};

// A filter in one file, shared by the processes of one machine. Without a path it is a scratch
// file, which ends with the process and is never synced. In all that follow, the arguments must
// outlive the store, and nothing is touched until it is used.
struct store *local_store_open(const char *path, bool is_writable, struct retry *retry);
// A target for an export. It finds nothing, and publishing replaces what is there, if the file is
// an earlier export of the filter `source_id` that nobody has written to since.
struct store *local_store_export(const char *path, uint64_t source_id, struct retry *retry);
// The same two on an open file that needs no name, and is never synced: with a `source_id` it must
// be empty, and gets an export; with 0 it is only read. The descriptor stays the caller's.
struct store *local_store_on(int fd, const char *name, uint64_t source_id, struct retry *retry);

// A filter in Redis: on one server, a Sentinel's master, or a Cluster.
struct redis_client;
struct store *redis_store_open(struct redis_client *client, const char *name, struct retry *retry);
// Appends the names under which the store's server has filter keys, sorted, each with a NUL.
bool redis_store_list(struct store *store, struct buffer *names, struct error *error);

// Each of these fails if the place holds something else, or only the remains of a filter.
// The later calls concern the filter that was last found or begun.
bool store_find(struct store *store, struct finding *finding, struct error *error);
// A root that begins a filter reserves the name, unless that is taken. Any other gives the root its
// format and state, unless another process has changed it otherwise.
bool store_write_root(struct store *store, const struct settings *settings, bool *is_ours,
                      struct error *error);
// Removes what was begun and is not ready, if it can.
void store_abandon(struct store *store);
// Also removes a damaged filter. A bare bitmap goes only if `takes_bitmap` is set.
bool store_drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error);

// Fails as damage if this is an export that nobody has written to, and any byte of it has changed.
bool store_verify(struct store *store, struct error *error);
// Makes the store's own structures usable again. Parts that were cut off then read as short or
// wrong, a shard that cannot be found does not exist, and an export is a filter like any other.
bool store_mend(struct store *store, struct error *error);
// The shard, or the journal, then does not exist, and all its room is free. Only a bitmap stays.
bool store_clear_shard(struct store *store, uint32_t shard, struct error *error);

// Also checks that the root is still this filter's, and sets the clock.
bool store_read_heads(struct store *store, struct head_read *reads, size_t count,
                      struct error *error);
bool store_read_ranges(struct store *store, struct range_read *reads, size_t count,
                       struct error *error);
bool store_commit(struct store *store, struct commit *commits, size_t count, struct error *error);
bool store_exchange(struct store *store, struct exchange *exchange, struct error *error);
// In the bitmap, as SETBIT counts them. This is essential, as a commit can be.
bool store_set_bits(struct store *store, const uint32_t *offsets, size_t count,
                    struct error *error);

// The time on which all users of the filter agree.
int64_t store_now(struct store *store);
bool store_read_config(struct store *store, struct server_config *config, struct error *error);
// Makes what was written outlast a power cut, where that is the store's job.
bool store_sync(struct store *store, struct error *error);
// Gives back the room that commits have freed.
bool store_trim(struct store *store, struct error *error);
void store_close(struct store *store);

// What a kind of store provides: one try at each of the above. Those after `close` can be NULL.
struct store_operations {
    __typeof__(store_find) *find;
    __typeof__(store_write_root) *write_root;
    __typeof__(store_abandon) *abandon;
    __typeof__(store_drop) *drop;
    __typeof__(store_read_heads) *read_heads;
    __typeof__(store_read_ranges) *read_ranges;
    __typeof__(store_commit) *commit;
    __typeof__(store_exchange) *exchange;
    __typeof__(store_set_bits) *set_bits;
    __typeof__(store_close) *close;
    __typeof__(store_now) *now;
    __typeof__(store_read_config) *read_config;
    __typeof__(store_sync) *sync;
    __typeof__(store_trim) *trim;
    __typeof__(store_verify) *verify;
    __typeof__(store_mend) *mend;
    __typeof__(store_clear_shard) *clear_shard;
};

// As root_decode(), but a refusal names the filter. Damage gets the name further up.
bool store_decode_root(const struct store *store, struct span record, struct settings *settings,
                       struct error *error);

// For a filter that has gone from under this process. It is no damage: what is there now is whole.
bool store_fail_replaced(const struct store *store, struct error *error);
