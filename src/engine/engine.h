// The engine lets any number of processes share a filter so that one of them delivers each URL.
//
// THE PROTOCOL
//
// A filter is shards of sorted runs, which never change, and one append-only journal. The order
// of the journal's records decides everything: no process holds a lock while it thinks or delivers.
// A process
//
//   1. looks its lines up, in the journal as far as it has read it and then in the runs;
//   2. appends a CLAIM on those that it did not find, and reads on through its own record;
//   3. replays what it read. A line is its own unless an earlier record holds or has settled it;
//   4. delivers the line: prints it, runs a command on it, or answers "new";
//   5. appends a SETTLE, or a RELEASE if that failed. This rides on the next claim if one is near.
//
// A repeat is found in step 1, and needs no claim. The journal is only read on, in case the URL has
// just been forgotten.
//
// So a URL moves between three states (journal/replay.c):
//
//              CLAIM              SETTLE
//       free ---------> held ----------------> settled        INSERT goes straight to settled,
//         ^               |                       |           and ends anyone's claim.
//         +---------------+-----------------------+
//       RELEASE, VOID, FORGET          FORGET, or the window ends
//
// Every record renews its writer's lease. A claim is live until a VOID for its writer. A writer
// voids itself when it leaves. Others void it if it is known to be dead (liveness.h), or if nothing
// is known and it has been silent for the whole lease; never if it is known to be alive.
//
// The process itself knows each of its claims by a handle (claims.h), with which it ends that claim
// and no other.
//
// A voided writer may have delivered all the same. Its SETTLE still counts while the entry is
// there. Once that is gone it sends an INSERT behind a GUARD, which cancels the INSERT if anything
// was forgotten since the claim: better to repeat a line than to undo a forget.
//
// A settled URL is in no run at first: it stays in the journal until that is long enough to repay
// a fold.
//
// The journal is cut into segments, each with a random id. A SEAL ends one: records behind it count
// for nothing, and are sent again to the next. While the others carry on there, the sealer folds
// (fold.h): it writes the settled entries as new runs, shard by shard (update.h), stores the claims
// that were open at the seal as the next segment's checkpoint, and only then deletes the sealed
// segment. Each of these writes is a compare-and-swap, and a shard notes its last fold, so anyone
// can take over or repeat a fold. A forgotten URL becomes an entry of a run too, a removal, which
// outweighs all older ones.
//
// INVARIANTS
//
//   A. Replay is a pure function of a checkpoint and the records after it, so all agree on it.
//   B. A URL has at most one live claim.
//   C. Only a URL that was delivered or inserted is ever settled, or is in a run.
//   D. A claim is made from a lookup in the very segment that it counts in. So it needs no check
//      against older segments, and one that lands behind a seal is looked up afresh.
//   E. A record counts once, however often it is sent: its writer numbers it.
//   F. At most one segment is sealed, and it stays until every shard has its entries.
//   G. A delivery starts only on a lease that has seconds to go (engine_confirm).
//
// A server that goes back in time shows in a journal that does not continue where a process left
// it. The process then reads it anew. That can repeat lines and undo a forget, but by C it loses
// none.
//
// USE
//
// One thread uses an engine. Every call retries by itself while the store is away. After a
// failure it classifies and confirms nothing more, but claims can still be ended, and
// engine_tick() and engine_leave() still send that.
#pragma once

#include "engine/classify.h"

struct engine_options {
    struct store *store;
    const struct settings *settings; // must outlive the engine
    const struct owner *owner;
    bool writes;
    bool has_no_journal; // the filter may lack one, and is then only read
    bool is_bare;        // a bitmap of the Python script, with nothing beside it
};

struct engine;

// Reads the journal and the heads. NULL on failure.
struct engine *engine_open(const struct engine_options *options, struct error *error);
void engine_close(struct engine *engine);

// How long this process lets segments get, and the most bytes that it holds in copies of runs.
// Without those it reads the runs again for each call, so that larger works are cheaper.
void engine_set_limits(struct engine *engine, struct fold_limits limits, size_t copy_size);

// Others decide how long the journal is. This is called whenever more of it has been read.
void engine_watch_growth(struct engine *engine, void (*on_growth)(void *context), void *context);

// Sets the lines' verdicts, in one round trip if the runs are at hand. What engine_settle() and
// engine_release() have noted goes along. A claim's or an insert's duplicates are added to the
// filter's lifetime counts. SCOPE_SOME takes fewer than all if the store or the room for claims is
// so full that they had better be delivered before the rest are classified.
bool engine_classify(struct engine *engine, enum task task, enum scope scope, struct work *work,
                     struct error *error);

// Call this before each delivery, and at least once a second while one blocks, with the claimed
// lines that are still to be delivered. It seldom does more than read the clock: it renews the
// lease, and sends what has been settled for a while. If the claims had lapsed, it claims
// those lines again: they get new handles, or other verdicts.
bool engine_confirm(struct engine *engine, struct work *undelivered, struct error *error);

// The claims' lines were delivered; or are given up. Each claim may be ended once, in any order and
// at any time. These only take note, and pass over NO_CLAIM.
void engine_settle(struct engine *engine, const claim_handle *claims, size_t count);
void engine_release(struct engine *engine, const claim_handle *claims, size_t count);

// Adds to the filter's lifetime counts: errors, and repeats that the caller has found itself.
void engine_count(struct engine *engine, uint64_t duplicate_count, uint64_t error_count);

// Likewise for URLs that the caller has written into the shards itself.
void engine_count_added(struct engine *engine, uint64_t count);

// Returns once all that the journal had is in the shards. Others then read their heads anew.
bool engine_fold(struct engine *engine, struct error *error);

// Sends what has been noted, so that other processes see it.
bool engine_flush(struct engine *engine, struct error *error);

// Whether lines are settled that the store does not know of yet.
bool engine_has_unsent_lines(const struct engine *engine);

// Sends what has been noted for a few milliseconds, renews the lease, takes a step of a fold,
// checks and syncs the filter. Call it after each work is delivered, and whenever the steady clock
// reaches engine_next_tick() (INT64_MAX: never) while waiting for anything else.
bool engine_tick(struct engine *engine, struct error *error);
int64_t engine_next_tick(const struct engine *engine);

// The longest that a delivered line should go without engine_settle() and engine_confirm().
int64_t engine_settle_interval(const struct engine *engine);

// Ends a writer's work: sends what has been noted, gives up all other claims, and syncs. It does
// nothing once the store is lost.
bool engine_leave(struct engine *engine, struct error *error);

// After engine_leave(), for a run that went well: folds the journal if it is long and nobody else
// is at work, so that the next process starts quickly.
bool engine_tidy(struct engine *engine, struct error *error);

// For counting, copying and budgeting: the journal and the shards as last read.
const struct mirror *engine_mirror(const struct engine *engine);
struct cache *engine_cache(struct engine *engine);
