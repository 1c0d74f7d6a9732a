#include "store/store.h"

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

bool store_begin(struct store *store, const struct settings *settings, bool *is_ours,
                 struct error *error) {
    return RETRIED(store, store->operations->begin(store, settings, is_ours, error), error);
}

bool store_change_root(struct store *store, const struct settings *settings, bool *is_ours,
                       struct error *error) {
    return RETRIED(store, store->operations->change_root(store, settings, is_ours, error), error);
}

void store_abandon(struct store *store) {
    store->operations->abandon(store);
}

bool store_drop(struct store *store, bool takes_bitmap, bool *has_dropped, struct error *error) {
    return RETRIED(store, store->operations->drop(store, takes_bitmap, has_dropped, error), error);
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
    return store->operations->now(store);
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
    store->operations->close(store);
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
