// How much room a file takes: what commits do when the disk is full, and what a run gives back when
// it ends.
#include "store/local/parts.h"

// Gaps are left for the next run while they are less than this share of what is in use.
#define MOST_FREE_SHARE 4
#define MOST_FREE_IN_ANY_FILE (64 * KIB)

// What has moved leaves gaps, into which more may fit.
#define MOST_PASSES 3

// Holes give the room of gaps that are too small to use to a second try.
static bool commit_frugally(struct local_store *local, struct commit *commits, size_t count,
                            struct error *error) {
    return local_barrier(local, error) &&
           (local_try_commits(local, commits, count, true, error) ||
            (error->kind == ERROR_NO_ROOM && space_give_back(&local->space, true, error) &&
             local_try_commits(local, commits, count, true, error)));
}

// Essential commits get the reserve, and then go one by one, so that each can use what the others
// have freed. One that fails may fit once the later ones are done.
static bool commit_essential(struct local_store *local, struct commit *commits, size_t count,
                             struct error *error) {
    if (!local_free_reserve(local, error) && error->kind != ERROR_NO_ROOM) {
        return false;
    }
    bool ok = false;
    for (bool has_advanced = true; !ok && has_advanced;) {
        ok = true;
        has_advanced = false;
        for (struct commit *commit = commits; commit < commits + count; commit++) {
            bool was_done = commit->is_done;
            struct error cause;
            if (!was_done && !commit_frugally(local, commit, 1, &cause)) {
                *error = cause;
                ok = false;
                if (error->kind != ERROR_NO_ROOM) {
                    return false;
                }
            }
            has_advanced |= commit->is_done && !was_done;
        }
    }
    return ok;
}

bool local_commit(struct store *store, struct commit *commits, size_t count, struct error *error) {
    struct local_store *local = as_local(store);
    bool ok = local_try_commits(local, commits, count, false, error);
    if (!ok && error->kind == ERROR_NO_ROOM) {
        ok = (commits->is_essential ? commit_essential : commit_frugally)(local, commits, count,
                                                                          error);
    }
    if (!ok && error->kind == ERROR_NO_ROOM) {
        space_give_back(&local->space, true, &(struct error){0});
    }
    return ok;
}

bool local_clear_shard(struct store *store, uint32_t shard, struct error *error) {
    struct local_store *local = as_local(store);
    struct commit commit = {.shard = shard};
    bool ok = local_check_file(local, error) && local_note_writing(local, error);
    local->turnover += local->table.file_size;
    while (ok && !commit.is_done) {
        const struct directory *directory = table_load(&local->table, shard, error);
        if (!directory) {
            return false;
        }
        commit.stamp = directory->pointer;
        ok = directory_find(directory, PART_BITMAP)->size > 0
                 ? local_commit(store, &commit, 1, error)
                 : table_swap(&local->table, shard, commit.stamp, 0, &commit.is_done, error);
    }
    return ok;
}

static bool has_too_much_free(const struct space *space) {
    return space->free_size >
           (space->end - space->free_size) / MOST_FREE_SHARE + MOST_FREE_IN_ANY_FILE;
}

// A run moves no more than it has written and deleted itself, so a short one stays short.
bool local_trim(struct store *store, struct error *error) {
    struct local_store *local = as_local(store);
    struct space *space = &local->space;
    if (local->turnover == 0 || store->is_scratch) {
        return true;
    }
    bool ok = local_shrink_open_segment(local, error) && space_list_all(space, error);
    uint64_t lowest = space->end - MIN(local->turnover, space->end);
    for (int pass = 0; ok && pass < MOST_PASSES && has_too_much_free(space); pass++) {
        uint64_t used_size = space->end - space->free_size;
        ok = local_move_down(local, MAX(used_size + used_size / MOST_FREE_SHARE / 2, lowest),
                             error) &&
             space_list_all(space, error);
    }
    local->turnover = 0;
    return (ok || error->kind == ERROR_NO_ROOM) &&
           space_give_back(space, has_too_much_free(space), error);
}
