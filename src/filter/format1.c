#include "filter/format1.h"

#include "filter/filter.h"

#define LOG_HEADER_SIZE 8
#define LOG_ENTRY_SIZE 12
#define FORGOTTEN_ITEM_SIZE 16
#define CLAIM_SIZE 60
#define CLAIM_RANGE_OFFSET 36
#define MAX_LOG_COUNT (3U << 20)
#define MAX_FORGOTTEN_COUNT (256U << 10)

static bool take_head(struct span record, const struct settings *settings, uint32_t shard,
                      struct head *head, struct format1_head *old) {
    struct cursor cursor;
    if (!cursor_open(record, &cursor) || take_u64(&cursor) != settings->id ||
        take_u32(&cursor) != shard) {
        return false;
    }
    take_u64(&cursor); // the last commit
    take_u64(&cursor); // its time
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        old->counts[i] = take_u64(&cursor);
    }
    take_u64(&cursor); // the log's generation
    old->log_sum = take_u64(&cursor);
    old->log_count = take_u32(&cursor);
    old->log_epoch = (int64_t)take_u64(&cursor);
    old->forgotten_checksum = take_u64(&cursor);
    old->forgotten_count = take_u32(&cursor);
    head->fold_id = 0;
    head->next_part = take_u32(&cursor);
    uint32_t layer_count = take_u32(&cursor);
    size_t claim_count = take_u32(&cursor);
    bool has_layers = head_take_layers(&cursor, settings, layer_count, head);
    old->claims = cursor.rest;
    old->size = LOG_HEADER_SIZE + (uint64_t)old->log_count * LOG_ENTRY_SIZE +
                (uint64_t)old->forgotten_count * FORGOTTEN_ITEM_SIZE;
    old->settled_count = old->log_count;
    for (size_t at = 0; at + CLAIM_SIZE <= old->claims.size; at += CLAIM_SIZE) {
        old->settled_count -= load_u32(old->claims.data + at + CLAIM_RANGE_OFFSET + 4);
    }
    return has_layers && old->claims.size == claim_count * CLAIM_SIZE &&
           old->log_count <= MAX_LOG_COUNT && old->forgotten_count <= MAX_FORGOTTEN_COUNT &&
           old->log_epoch >= 0;
}

static bool decode_head(struct span record, const struct settings *settings, uint32_t shard,
                        struct head *head, struct error *error) {
    return take_head(record, settings, shard, head, &(struct format1_head){0}) ||
           head_decode(record, settings, shard, head, error);
}

bool format1_describe(const struct cache *cache, uint32_t shard, struct format1_head *old) {
    struct head head = {0};
    bool is_old =
        take_head(buffer_span(&cache->shards[shard].record), cache->settings, shard, &head, old);
    head_free(&head);
    return is_old;
}

struct totals format1_totals(const struct cache *cache) {
    struct totals totals = {0};
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        struct format1_head old;
        bool is_old = format1_describe(cache, shard, &old);
        for (size_t i = 0; is_old && i < COUNTER_COUNT; i++) {
            totals.counts[i] += old.counts[i];
        }
    }
    return totals;
}

// What a claim covers was not known to be printed, and so comes again. False on a wrong sum.
static bool take_log(const struct format1_head *old, const char *log, uint32_t shard,
                     struct entries *entries) {
    struct span claims = old->claims;
    uint64_t sum = 0;
    for (uint64_t i = 0; i < old->log_count; i++, log += LOG_ENTRY_SIZE) {
        struct entry entry = {load_u64(log), load_u32(log + 8), shard & (MAX_SHARDS - 1),
                              .state = ENTRY_SETTLED};
        sum += (entry.fingerprint + entry.block + 1) * (2 * i + 1);
        uint64_t start = UINT64_MAX;
        for (; claims.size > 0; claims = span_after(claims, CLAIM_SIZE), start = UINT64_MAX) {
            start = load_u32(claims.data + CLAIM_RANGE_OFFSET);
            if (i < start + load_u32(claims.data + CLAIM_RANGE_OFFSET + 4)) {
                break;
            }
        }
        if (i < start) {
            entries_add(entries, entry);
        }
    }
    return sum == old->log_sum;
}

static bool take_forgotten(const struct format1_head *old, struct span list, uint32_t shard,
                           struct entries *entries) {
    for (size_t at = 0; at < list.size; at += FORGOTTEN_ITEM_SIZE) {
        entries_add(entries,
                    (struct entry){load_u64(list.data + at), .shard = shard & (MAX_SHARDS - 1),
                                   .is_forgotten = true});
    }
    return list.size == 0 || checksum_of(list) == old->forgotten_checksum;
}

// Sets `bad_part` unless the parts are those that the head describes.
static bool try_read(struct cache *cache, uint32_t shard, const struct format1_head *old,
                     struct entries *entries, uint32_t *bad_part, struct error *error) {
    uint32_t log_size = old->log_count * LOG_ENTRY_SIZE;
    uint32_t list_size = old->forgotten_count * FORGOTTEN_ITEM_SIZE;
    struct buffer bytes = {0};
    char *log = memset(buffer_extend(&bytes, log_size + list_size), 0, log_size + list_size);
    struct range_read reads[] = {
        {shard, PART_FORMAT_1_LOG, LOG_HEADER_SIZE, log_size, log, false},
        {shard, PART_FORMAT_1_FORGOTTEN, 0, list_size, log + log_size, false}};
    bool ok = store_read_ranges(cache->store, reads + !log_size,
                                (size_t)(log_size > 0) + (list_size > 0), error);
    if (ok && !take_log(old, log, shard, entries)) {
        *bad_part = PART_FORMAT_1_LOG;
    } else if (ok &&
               !take_forgotten(old, (struct span){log + log_size, list_size}, shard, entries)) {
        *bad_part = PART_FORMAT_1_FORGOTTEN;
    }
    buffer_free(&bytes);
    return ok;
}

// Release 1 may fold between the reads of a head and of its log, but that changes the head.
bool format1_read_entries(struct cache *cache, uint32_t shard, struct entries *entries,
                          int64_t *epoch, struct error *error) {
    struct conflicts conflicts = {0};
    struct format1_head old;
    while (cache->settings->scheme == SCHEME_BLOCKED && format1_describe(cache, shard, &old)) {
        uint32_t bad_part = PART_BITMAP;
        *epoch = old.log_epoch;
        if (!try_read(cache, shard, &old, entries, &bad_part, error)) {
            return false;
        }
        if (bad_part == PART_BITMAP) {
            break;
        }
        entries_free(entries);
        uint64_t checksum = checksum_of(buffer_span(&cache->shards[shard].record));
        if (!cache_read_heads(cache, shard, shard + 1, error) ||
            !retry_after_conflict(cache->store->retry, &conflicts, error)) {
            return false;
        }
        if (checksum == checksum_of(buffer_span(&cache->shards[shard].record))) {
            return fail_part_damaged(error, cache->settings, shard, bad_part);
        }
    }
    return true;
}

// Leaves in the query the lines that the shard's entries do not decide.
static bool look_up_entries(struct cache *cache, uint32_t shard, struct query *query,
                            struct error *error) {
    struct entries entries = {0};
    int64_t epoch = 0;
    bool ok = format1_read_entries(cache, shard, &entries, &epoch, error);
    bool is_live = epoch >= first_live_epoch(cache->settings, query->now);
    size_t kept = entries.count > 0 ? 0 : query->count;
    for (size_t i = kept; i < query->count; i++) {
        const struct digest *digest = &query->work->digests[query->lines[i]];
        const struct entry *entry =
            digest->shard == shard ? entries_find(&entries, digest->fingerprint, shard) : NULL;
        if (entry && (entry->is_forgotten || is_live)) {
            query->presences[query->lines[i]] = entry->is_forgotten ? URL_FORGOTTEN : URL_KNOWN;
        } else {
            query->lines[kept++] = query->lines[i];
        }
    }
    query->count = kept;
    entries_free(&entries);
    return ok;
}

static bool look_up(struct cache *cache, const struct query *query, bool *is_stale,
                    struct error *error) {
    bool is_asked[MAX_SHARDS] = {0};
    for (size_t i = 0; i < query->count; i++) {
        is_asked[query->work->digests[query->lines[i]].shard] = true;
    }
    struct query rest = *query;
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        if (is_asked[shard] && !look_up_entries(cache, shard, &rest, error)) {
            return false;
        }
    }
    return blocked_scheme.look_up(cache, &rest, is_stale, error);
}

const struct scheme_operations *format1_scheme(const struct settings *settings) {
    static struct scheme_operations scheme;
    scheme = *scheme_of(settings);
    scheme.decode_head = decode_head;
    if (settings->scheme == SCHEME_BLOCKED) {
        scheme.look_up = look_up;
    }
    return &scheme;
}

// Release 1 cannot read the directories that commits now write to a file. With one of them there,
// it can no longer take the journal's room for free, whatever it was in the middle of.
static bool rewrite_first_shard(struct cache *cache, struct error *error) {
    struct conflicts conflicts = {0};
    for (;;) {
        struct commit commit = {0, cache->shards[0].stamp,
                                .head = buffer_span(&cache->shards[0].record),
                                .is_essential = true};
        if (!store_commit(cache->store, &commit, 1, error) ||
            !cache_read_heads(cache, 0, 1, error)) {
            return false;
        }
        if (commit.is_done || !retry_after_conflict(cache->store->retry, &conflicts, error)) {
            return commit.is_done;
        }
    }
}

static bool convert_shard(struct cache *cache, uint32_t shard, struct error *error) {
    struct entries entries = {0};
    int64_t epoch = 0;
    struct update update = {
        &entries, &epoch, 1, random_id(), shard, shard + 1, .replaces_format_1 = true};
    bool ok = observer_check(cache->store->retry->observer, error);
    while (ok && format1_describe(cache, shard, &(struct format1_head){0})) {
        ok = format1_read_entries(cache, shard, &entries, &epoch, error);
        if (ok && format1_describe(cache, shard, &(struct format1_head){0})) {
            update_count(&update, cache->settings);
            ok = update_step(&update, cache, error) &&
                 cache_read_heads(cache, shard, shard + 1, error);
        }
        entries_free(&entries);
    }
    update_free(&update);
    return ok;
}

// The counts are whole for whoever makes the journal, since no shard is converted before it.
static bool convert_shards(struct cache *cache, struct error *error) {
    bool ok = cache_refresh(cache, error) && rewrite_first_shard(cache, error);
    struct totals totals = format1_totals(cache);
    ok = ok && create_journal(cache->store, cache->settings, &totals, error);
    for (uint32_t shard = 0; ok && shard < cache->settings->shard_count; shard++) {
        ok = convert_shard(cache, shard, error);
    }
    return ok;
}

static bool upgrade(struct cache *cache, struct settings *settings, struct error *error) {
    struct store *store = cache->store;
    bool is_ours = true;
    if (settings->format < FORMAT_VERSION) {
        if (settings->state == FILTER_CREATING && !create_shards(store, settings, true, error)) {
            return false;
        }
        settings->format = FORMAT_VERSION;
        settings->state = FILTER_UPGRADING;
        // The refresh comes first, so that a damaged filter is left as it is.
        if (!cache_refresh(cache, error) || !store_write_root(store, settings, &is_ours, error)) {
            return false;
        }
    }
    if (!is_ours) {
        return true;
    }
    struct error notice;
    fail(&notice,
         "upgrading %s to format %d; bfdedup 1 can no longer use it (if one is running, ignore its "
         "advice to drop it)",
         store->description, FORMAT_VERSION);
    store->retry->observer->notice(store->retry->observer->context, notice.message);
    settings->state = FILTER_READY;
    return convert_shards(cache, error) && store_write_root(store, settings, &is_ours, error) &&
           store_trim(store, error);
}

bool upgrade_filter(struct store *store, struct settings settings, struct error *error) {
    struct cache cache;
    cache_init(&cache, store, &settings, format1_scheme(&settings)->decode_head);
    bool ok = upgrade(&cache, &settings, error);
    cache_free(&cache);
    return ok;
}
