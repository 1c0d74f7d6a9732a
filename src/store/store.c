// The retry policy, and each operation of a store tried for as long as that says.
#include "store/store.h"

#include "base/units.h"

#include <bsd/stdlib.h>

#define FIRST_DELAY (10 * MILLISECOND)
#define LONGEST_DELAY (500 * MILLISECOND)

// After a silence this long a new connection has the better chance: the master may have changed.
#define LONGEST_SILENCE (3 * SECOND)
// What any reply may take, even after a signal or the timeout.
#define SHORTEST_SILENCE (500 * MILLISECOND)

// Up to this many conflicts in a row are ordinary: they bring no pause, and the timeout does not
// run.
#define ORDINARY_CONFLICTS 8

bool retry_has_expired(void *context, int64_t silence) {
    struct retry *retry = context;
    if (silence < SHORTEST_SILENCE) {
        return false;
    }
    int64_t now = clock_steady();
    int64_t since = retry->failing_since ? retry->failing_since : now - silence;
    if (retry->observer->may_go_on(retry->observer->context) && now - since < retry->timeout &&
        silence < LONGEST_SILENCE) {
        return false;
    }
    retry->failing_since = since;
    retry->was_cut_short = silence < LONGEST_SILENCE;
    return true;
}

static bool give_up(const struct retry *retry, struct error *error) {
    return error_append(error, "; gave up after %s (--timeout)",
                        duration_text(retry->timeout).text);
}

bool retry_again(struct retry *retry, bool has_succeeded, struct error *error) {
    if (has_succeeded) {
        if (retry->has_warned) {
            retry->observer->notice(retry->observer->context, "the store is back; carrying on");
        }
        retry->failing_since = retry->delay = 0;
        retry->has_warned = retry->was_cut_short = false;
        return false;
    }
    if (error->kind != ERROR_TRANSIENT || !observer_check(retry->observer, error)) {
        return false;
    }
    int64_t now = clock_steady();
    retry->failing_since = retry->failing_since ? retry->failing_since : now;
    int64_t remaining = retry->failing_since + retry->timeout - now;
    if (remaining <= 0) {
        // If the timeout itself ended the last attempt, the failure before that says more.
        *error = retry->was_cut_short && retry->has_warned ? retry->last_failure : *error;
        return give_up(retry, error);
    }
    retry->last_failure = *error;
    if (!retry->has_warned) {
        retry->has_warned = true;
        error_append(error, "; retrying for up to %s", duration_text(retry->timeout).text);
        retry->observer->notice(retry->observer->context, error->message);
    }
    // The jitter keeps many workers from coming back in step.
    int64_t pause = retry->delay + arc4random_uniform((uint32_t)retry->delay / 4 + 1);
    clock_pause(MIN(pause, remaining));
    retry->delay = MIN(MAX(2 * retry->delay, FIRST_DELAY), LONGEST_DELAY);
    return true;
}

bool retry_after_conflict(const struct retry *retry, struct conflicts *conflicts,
                          struct error *error) {
    if (++conflicts->count <= ORDINARY_CONFLICTS) {
        conflicts->since = clock_steady();
        return true;
    }
    if (clock_steady() - conflicts->since >= retry->timeout) {
        fail_as(error, ERROR_TRANSIENT, "the filter keeps changing under this process");
        return give_up(retry, error);
    }
    clock_pause(arc4random_uniform(FIRST_DELAY));
    return observer_check(retry->observer, error);
}

// The value of an operation that is tried for as long as the retry policy says.
#define RETRIED(store, attempt, error)                                                             \
    ({                                                                                             \
        bool ok;                                                                                   \
        do {                                                                                       \
            ok = (attempt);                                                                        \
        } while (retry_again((store)->retry, ok, (error)));                                        \
        ok;                                                                                        \
    })

bool store_find(struct store *store, struct finding *finding, struct error *error) {
    return RETRIED(store, store->operations->find(store, finding, error), error);
}

bool store_write_root(struct store *store, const struct settings *settings, bool *is_ours,
                      struct error *error) {
    return RETRIED(store, store->operations->write_root(store, settings, is_ours, error), error);
}

void store_abandon(struct store *store) {
    store->operations->abandon(store);
}

bool store_drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error) {
    return RETRIED(store, store->operations->drop(store, takes_bitmap, has_dropped, error), error);
}

bool store_verify(struct store *store, struct error *error) {
    return !store->operations->verify || store->operations->verify(store, error);
}

bool store_mend(struct store *store, struct error *error) {
    return !store->operations->mend || store->operations->mend(store, error);
}

bool store_clear_shard(struct store *store, uint32_t shard, struct error *error) {
    return !store->operations->clear_shard ||
           RETRIED(store, store->operations->clear_shard(store, shard, error), error);
}

bool store_read_heads(struct store *store, struct head_read *reads, size_t count,
                      struct error *error) {
    return RETRIED(store, store->operations->read_heads(store, reads, count, error), error);
}

bool store_read_ranges(struct store *store, struct range_read *reads, size_t count,
                       struct error *error) {
    return count == 0 ||
           RETRIED(store, store->operations->read_ranges(store, reads, count, error), error);
}

// The id is the same in every try, so that a store can tell one whose reply was lost.
bool store_commit(struct store *store, struct commit *commits, size_t count, struct error *error) {
    for (size_t i = 0; i < count; i++) {
        commits[i].commit_id = random_id();
        commits[i].is_done = false;
    }
    return count == 0 ||
           RETRIED(store, store->operations->commit(store, commits, count, error), error);
}

static bool try_exchange(struct store *store, struct exchange *exchange, struct error *error) {
    exchange->tail = (struct span){0};
    exchange->is_appended = exchange->has_more = exchange->is_broken = false;
    if (exchange->record) {
        record_restamp(exchange->record, store_now(store));
    }
    return store->operations->exchange(store, exchange, error);
}

bool store_exchange(struct store *store, struct exchange *exchange, struct error *error) {
    return RETRIED(store, try_exchange(store, exchange, error), error);
}

bool store_set_bits(struct store *store, const uint32_t *offsets, size_t count,
                    struct error *error) {
    return RETRIED(store, store->operations->set_bits(store, offsets, count, error), error);
}

int64_t store_now(struct store *store) {
    return store->operations->now ? store->operations->now(store) : clock_wall();
}

bool store_read_config(struct store *store, struct server_config *config, struct error *error) {
    *config = (struct server_config){0};
    return !store->operations->read_config ||
           RETRIED(store, store->operations->read_config(store, config, error), error);
}

bool store_sync(struct store *store, struct error *error) {
    return !store->operations->sync || store->operations->sync(store, error);
}

bool store_trim(struct store *store, struct error *error) {
    return !store->operations->trim || store->operations->trim(store, error);
}

void store_close(struct store *store) {
    if (store) {
        store->operations->close(store);
    }
}

bool store_decode_root(const struct store *store, struct span record, struct settings *settings,
                       struct error *error) {
    struct error cause;
    if (root_decode(record, settings, &cause)) {
        return true;
    }
    *error = cause;
    return cause.kind == ERROR_FATAL &&
           fail(error, "cannot open %s: %s", store->description, cause.message);
}

bool store_fail_replaced(const struct store *store, struct error *error) {
    return fail(error,
                "%s was dropped or replaced during this run; restart to use what is there now",
                store->description);
}
