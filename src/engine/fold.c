#include "engine/fold.h"

#define FEWEST_ENTRIES_IN_FULL_STORE ((size_t)2048)
#define MOST_ENTRIES_WITH_CLAIMS (MAX_OPEN_CLAIMS + MAX_OPEN_CLAIMS / 8)
#define MOST_WORKERS 16384
#define SMALL_REQUEST_COUNT 64

// Every process that starts must read the journal, so past this it does not lie around for long.
#define RESTING_SIZE (256 * KIB)
#define LONGEST_AGE (60 * SECOND)

// A folder shows that it is at work this often, and is relieved after this much silence.
#define FOLDER_INTERVAL (SECOND / 2)
#define FOLDER_LEASE (3 * SECOND)
#define WAITING_PAUSE (4 * MILLISECOND)

// A worker that has written within this time is at work.
#define ACTIVE_TIME SECOND

void fold_free(struct fold *fold) {
    changes_free(&fold->update.changes);
    fold->update = (struct update){0};
}

// A small filter has short segments, so that a small job stays small; but every worker reads again
// what a fold has written.
static size_t entry_limit_of(const struct fold *fold) {
    size_t least = FEWEST_SEGMENT_ENTRIES * MAX(fold->mirror->open.live_worker_count, 1);
    return MIN(MAX(4 * fold->cache->item_count, least), fold->limits.segment_entries);
}

// While a segment is sealed, the open one takes only this much.
static size_t limit_during_fold(size_t entry_limit) {
    return entry_limit / 8;
}

// Carrying claims over costs too, so many of them make for longer segments, as far as memory
// allows.
size_t fold_limit_beside(size_t entry_limit, size_t claim_count) {
    return MIN(MAX(entry_limit, claim_count / 4), MOST_ENTRIES_WITH_CLAIMS - claim_count);
}

// A claim is in both segments, and then in the checkpoint or among the changes.
size_t fold_peak_memory(size_t segment_entries, size_t claim_count) {
    size_t sealed_count = segment_entries + MAX_REQUEST_COUNT + claim_count;
    size_t open_count = limit_during_fold(segment_entries) + MAX_REQUEST_COUNT + claim_count;
    return entries_memory_for(sealed_count) + entries_memory_for(open_count) +
           sealed_count * MEMORY_PER_CHANGE;
}

static int64_t now_of(const struct fold *fold) {
    return store_now(fold->mirror->store);
}

bool fold_check_epochs(struct fold *fold) {
    const struct settings *settings = fold->mirror->settings;
    const struct segment *open = &fold->mirror->open;
    int64_t now = now_of(fold);
    int64_t oldest = INT64_MAX;
    int64_t newest = 0;
    for (size_t i = 0; i < segment_epoch_count(open); i++) {
        oldest = MIN(oldest, segment_epochs(open)[i]);
        newest = MAX(newest, segment_epochs(open)[i]);
    }
    for (uint32_t shard = 0; settings->window && shard < settings->shard_count; shard++) {
        const struct head *head = &fold->cache->shards[shard].head;
        for (uint32_t i = 0; i < head->count; i++) {
            oldest = MIN(oldest, head->parts[i].epoch);
            newest = MAX(newest, head->parts[i].epoch);
        }
    }
    bool is_ahead = epoch_is_ahead(settings, newest, now);
    fold->has_stale_epochs = is_ahead || oldest < first_live_epoch(settings, now);
    return is_ahead;
}

static bool has_passed(const struct fold *fold, size_t limit) {
    const struct segment *open = &fold->mirror->open;
    limit = fold->full_store_limit ? MIN(limit, fold->full_store_limit) : limit;
    limit = fold_limit_beside(limit, segment_claim_count(open));
    return open->entries.count - open->carried_count >= limit ||
           open->size >= limit * 2 * DIGEST_ITEM_SIZE;
}

static bool is_seal_due(const struct fold *fold) {
    const struct segment *open = &fold->mirror->open;
    return has_passed(fold, entry_limit_of(fold)) || fold->has_stale_epochs ||
           segment_worker_count(open) >= MOST_WORKERS ||
           (open->size >= RESTING_SIZE && llabs(now_of(fold) - open->first_time) >= LONGEST_AGE);
}

static bool is_our_turn(const struct fold *fold) {
    const struct segment *open = &fold->mirror->open;
    const struct worker_state *folder = segment_find_worker(open, open->folder);
    return open->folder == fold->owner->id || !folder || folder->is_void ||
           llabs(now_of(fold) - open->folder_seen) >= FOLDER_LEASE ||
           owner_takes_for_dead(fold->owner, folder, now_of(fold));
}

bool fold_has_work(const struct fold *fold) {
    return mirror_has_sealed(fold->mirror) ? is_our_turn(fold) : is_seal_due(fold);
}

// A record that is lost has met another's seal, which is as good.
static bool announce(struct fold *fold, enum operation_kind kind, struct error *error) {
    writer_begin(fold->writer, kind, 0);
    return writer_send(fold->writer, error);
}

// Dead workers' claims would be carried from segment to segment for ever.
static bool seal(struct fold *fold, struct error *error) {
    writer_note_dead(fold->writer, fold->owner);
    fold->has_stale_epochs = false;
    return announce(fold, OP_SEAL, error);
}

// This makes room, and so is essential. It also makes the segment for the seal after this one.
static bool drop_sealed_segment(struct fold *fold, struct error *error) {
    struct mirror *mirror = fold->mirror;
    struct buffer checkpoint = {0};
    struct buffer record = {0};
    struct journal_head head = checkpoint_make(&mirror->sealed, &checkpoint);
    journal_head_encode(&head, mirror->settings, &record);
    const struct write writes[] = {
        whole_part(segment_part(head.first + 1), EMPTY_SEGMENT),
        whole_part(checkpoint_part(head.first), buffer_span(&checkpoint)),
        {.part = segment_part(head.first - 1)},
        {.part = segment_part(head.first - 1) | LARGE_RECORDS_FLAG},
        {.part = checkpoint_part(head.first - 1)},
    };
    struct commit commit = {journal_shard(mirror->settings), mirror->head_stamp,
                            .head = buffer_span(&record),    .writes = writes,
                            .write_count = COUNT_OF(writes), .is_essential = true};
    bool ok = store_commit(mirror->store, &commit, 1, error);
    buffer_free(&checkpoint);
    buffer_free(&record);
    fold->has_folded = true;
    if (commit.is_done) {
        fold_free(fold);
    }
    if (!ok || !mirror_check(mirror, error)) {
        return false;
    }
    if (commit.is_done) {
        fold->conflicts.count = 0;
        return true;
    }
    return retry_after_conflict(mirror->store->retry, &fold->conflicts, error);
}

// The journal is checked after the heads are read, so none of them can be from a later fold.
static bool fold_some_shards(struct fold *fold, struct error *error) {
    struct mirror *mirror = fold->mirror;
    struct update *update = &fold->update;
    uint64_t fold_id = mirror->sealed.next_id;
    if (update->fold_id != fold_id || fold->move_count != mirror->move_count) {
        fold->move_count = mirror->move_count;
        fold_free(fold);
        *update = (struct update){changes_new(mirror->settings, now_of(fold)), fold_id,
                                  .end_shard = mirror->settings->shard_count,
                                  .range_entries = fold->limits.range_entries};
        changes_add_segment(&update->changes, &mirror->sealed, ALL_KEYS);
        changes_sort(&update->changes);
    }
    // The last step reads all heads again, since a server may have gone back in time under the
    // others.
    bool is_last = update->next_shard == update->end_shard;
    if (!cache_read_heads(fold->cache, is_last ? 0 : update->next_shard,
                          MIN(update->next_shard + SHARDS_PER_STEP, update->end_shard), error) ||
        !mirror_check(mirror, error)) {
        return false;
    }
    if (mirror->sealed.next_id != fold_id || fold->move_count != mirror->move_count) {
        return true;
    }
    if (is_last) {
        update_rewind(update, fold->cache);
    }
    return update->next_shard < update->end_shard ? update_step(update, fold->cache, error)
                                                  : drop_sealed_segment(fold, error);
}

// At first the journal may be all that stands in the way. After a fold, it can only be the request.
bool fold_note_full_store(struct fold *fold) {
    const struct mirror *mirror = fold->mirror;
    size_t limit =
        MAX(MAX(mirror->open.entries.count, mirror->sealed.entries.count), FEWEST_SEGMENT_ENTRIES) /
        2;
    bool is_in_vain =
        fold->full_store_count > 0 && fold->full_store_limit == FEWEST_ENTRIES_IN_FULL_STORE;
    if (fold->full_store_limit > 0) {
        limit = MIN(limit, fold->full_store_limit / 2);
    }
    fold->full_store_limit = MAX(limit, FEWEST_ENTRIES_IN_FULL_STORE);
    fold->full_store_count++;
    return !is_in_vain;
}

static bool go_on_folding(struct fold *fold, struct error *error) {
    const struct mirror *mirror = fold->mirror;
    if (mirror->open.folder != fold->owner->id) {
        // The folder may have spoken, or finished, since the journal was last read.
        if (!mirror_poll(fold->mirror, error) || !mirror_check(fold->mirror, error)) {
            return false;
        }
        return !mirror_has_sealed(mirror) || !is_our_turn(fold) || announce(fold, OP_FOLD, error);
    }
    if (llabs(now_of(fold) - mirror->open.folder_seen) >= FOLDER_INTERVAL) {
        if (!announce(fold, OP_FOLD, error)) {
            return false;
        }
        if (!mirror_has_sealed(mirror)) {
            return true;
        }
    }
    if (fold_some_shards(fold, error)) {
        return true;
    }
    if (error->kind != ERROR_NO_ROOM || fold->update.saves_room) {
        return false;
    }
    fold->update.saves_room = true;
    return fold->full_store_limit > 0 || fold_note_full_store(fold);
}

bool fold_step(struct fold *fold, struct error *error) {
    if (!fold_has_work(fold)) {
        return true;
    }
    return mirror_has_sealed(fold->mirror) ? go_on_folding(fold, error) : seal(fold, error);
}

// Returns once the segment that is sealed now has been folded, by whomever.
static bool finish_fold(struct fold *fold, struct error *error) {
    struct mirror *mirror = fold->mirror;
    bool ok = true;
    for (uint64_t fold_id = mirror->sealed.next_id;
         ok && fold_id && mirror->sealed.next_id == fold_id;) {
        if (!observer_check(mirror->store->retry->observer, error)) {
            return false;
        }
        if (is_our_turn(fold)) {
            ok = go_on_folding(fold, error);
        } else {
            clock_pause(WAITING_PAUSE);
            ok = writer_keep_up(fold->writer, error) && mirror_check(mirror, error);
        }
    }
    return ok;
}

bool fold_would_overrun(const struct fold *fold, size_t line_count) {
    const struct segment *open = &fold->mirror->open;
    size_t count = open->entries.count - open->carried_count;
    size_t most = mirror_has_sealed(fold->mirror)
                      ? limit_during_fold(MOST_SEGMENT_ENTRIES)
                      : fold_limit_beside(MOST_SEGMENT_ENTRIES, segment_claim_count(open));
    return line_count > SMALL_REQUEST_COUNT && count + line_count > most + MAX_REQUEST_COUNT;
}

// Small requests go on while large ones wait, so that a bulk writer does not hold up a crawl.
bool fold_make_room(struct fold *fold, size_t line_count, struct error *error) {
    size_t limit = limit_during_fold(entry_limit_of(fold));
    bool is_small = line_count <= SMALL_REQUEST_COUNT;
    limit += is_small ? MIN(limit, MAX_REQUEST_COUNT) * 2 : 0;
    for (;;) {
        if (!mirror_has_sealed(fold->mirror)) {
            if (!has_passed(fold, entry_limit_of(fold)) && !fold_would_overrun(fold, line_count)) {
                return true;
            }
            if (!seal(fold, error)) {
                return false;
            }
        } else if (!has_passed(fold, limit) && !fold_would_overrun(fold, line_count)) {
            return true;
        } else if (!finish_fold(fold, error)) {
            return false;
        }
    }
}

bool fold_now(struct fold *fold, struct error *error) {
    if (!finish_fold(fold, error)) {
        return false;
    }
    return (mirror_has_sealed(fold->mirror) || seal(fold, error)) && finish_fold(fold, error);
}

static bool is_anyone_at_work(const struct fold *fold) {
    const struct segment *open = &fold->mirror->open;
    int64_t now = now_of(fold);
    for (size_t i = 0; i < segment_worker_count(open); i++) {
        const struct worker_state *worker = segment_worker(open, i);
        if (!worker->is_void && worker->id != fold->owner->id &&
            llabs(now - worker->last_seen) < ACTIVE_TIME &&
            !owner_takes_for_dead(fold->owner, worker, now)) {
            return true;
        }
    }
    return false;
}

// A run that has folded was a long one, to which one more fold adds little.
bool fold_before_ending(struct fold *fold, struct error *error) {
    if (mirror_has_sealed(fold->mirror) && is_our_turn(fold) && !finish_fold(fold, error)) {
        return false;
    }
    bool is_long = fold->mirror->open.size >= (fold->has_folded ? RESTING_SIZE / 8 : RESTING_SIZE);
    bool is_due = is_seal_due(fold) || (is_long && !is_anyone_at_work(fold));
    return mirror_has_sealed(fold->mirror) || !is_due || fold_now(fold, error);
}
