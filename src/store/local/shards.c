// Reads from the shards of a local file, and takes turns at committing to them.
#include "store/local_parts.h"

#include "base/clock.h"
#include "base/codec.h"
#include "base/file.h"

#include <sys/param.h>

// A holder that takes longer is stopped or stuck, and is passed over until it lets go.
#define LONGEST_TURN (2 * SECOND)

static uint64_t turn_offset(uint32_t shard) {
    return POINTERS_OFFSET + (uint64_t)shard * sizeof(uint64_t);
}

static bool take_turn(struct local_store *local, uint32_t shard) {
    struct turn *turn = &local->turns[shard];
    if (turn->is_ours || range_lock(local->fd, turn_offset(shard), 1)) {
        *turn = (struct turn){.is_ours = true};
        return true;
    }
    turn->busy_since = turn->busy_since ? turn->busy_since : clock_steady();
    return clock_steady() - turn->busy_since > LONGEST_TURN;
}

static void end_turn(struct local_store *local, uint32_t shard) {
    if (local->turns[shard].is_ours) {
        range_unlock(local->fd, turn_offset(shard), 1);
        local->turns[shard].is_ours = false;
    }
}

bool local_read_heads(struct store *store, struct head_read *reads, size_t count, int64_t lock_time,
                      struct error *error) {
    struct local_store *local = as_local(store);
    if (!local_check_file(local, error)) {
        return false;
    }
    for (struct head_read *read = reads; read < reads + count; read++) {
        if (lock_time > 0 && !take_turn(local, read->shard)) {
            read->status = HEAD_BUSY;
            continue;
        }
        const struct directory *directory = table_load(&local->table, read->shard, error);
        if (!directory) {
            return false;
        }
        read->status = directory->pointer ? HEAD_FOUND : HEAD_MISSING;
        read->stamp = directory->pointer;
        read->record.size = 0;
        buffer_append(&read->record, directory->head.data, directory->head.size);
    }
    return true;
}

static bool has_end_mark(const struct local_store *local, const struct extent *extent) {
    char mark[END_MARK_SIZE];
    return read_all_at(local->fd, mark, sizeof mark, extent->offset + extent->size) ==
               sizeof mark &&
           load_u64(mark) == local->store.settings.id;
}

static bool read_from(const struct local_store *local, const struct extent *extent,
                      struct range_read *read, struct error *error) {
    size_t size = extent->size > read->offset ? MIN(read->size, extent->size - read->offset) : 0;
    ssize_t count = read_all_at(local->fd, read->data, size, extent->offset + read->offset);
    bool reaches_mark = read->part >= PART_BITMAP && read->offset + size == extent->size;
    read->is_short = (size_t)count < read->size || (reaches_mark && !has_end_mark(local, extent));
    return count >= 0 || fail_errno(error, "cannot read %s", local->store.description);
}

static bool locate(struct local_store *local, const struct range_read *read, struct extent *extent,
                   struct error *error) {
    const struct directory *directory = table_load(&local->table, read->shard, error);
    const struct extent *found = directory ? directory_find(directory, read->part) : NULL;
    *extent = found ? *found : (struct extent){0};
    return directory != NULL;
}

// A part can move while it is read, and its old place be given to another.
static bool read_range(struct local_store *local, struct range_read *read, struct error *error) {
    struct extent before;
    struct extent after;
    if (!locate(local, read, &after, error)) {
        return false;
    }
    do {
        before = after;
        if (!read_from(local, &before, read, error) || !locate(local, read, &after, error)) {
            return false;
        }
    } while (after.offset != before.offset);
    return true;
}

bool local_read_ranges(struct store *store, struct range_read *reads, size_t count,
                       struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = read_range(as_local(store), &reads[i], error);
    }
    return ok;
}

// An export that has been written to is a filter in its own right, which no export may replace.
static bool note_writing(struct local_store *local, struct error *error) {
    bool is_first = !local->has_written && local->temporary.size == 0;
    local->has_written = true;
    return !is_first ||
           write_all_at(local->fd, &(uint64_t){0}, sizeof(uint64_t), SOURCE_ID_OFFSET) ||
           fail_errno(error, "cannot write %s", local->store.description);
}

bool local_commit(struct store *store, struct commit *commits, size_t count, struct error *error) {
    struct local_store *local = as_local(store);
    bool ok = local_check_file(local, error) && note_writing(local, error);
    space_forget_gaps(&local->space);
    for (struct commit *commit = commits; commit < commits + count; commit++) {
        commit->outcome = ok ? OUTCOME_CONFLICT : OUTCOME_UNKNOWN;
        if (ok && take_turn(local, commit->shard)) {
            ok = local_commit_one(local, commit, error);
            space_unpin_all(&local->space);
        }
        end_turn(local, commit->shard);
    }
    return ok;
}
