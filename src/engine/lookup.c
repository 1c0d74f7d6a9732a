// Looks URLs up in the parts of their shards. Lines are grouped by shard and range, and each group
// walks down its runs, newest first, and then down the frozen parts. For each part it probes a copy
// that is held; or else reads the part whole, or only its lines' pages, whichever costs less.
#include "engine/scheme.h"

#include "base/threads.h"
#include "bloom/sorted_run.h"
#include "old/old.h"

// As READ_COST: the least that a lookup pays if it has to read, and what waiting for a store that
// is far away costs. A copy would save both. Workers also wait for each other, and would wait the
// longer if they all read copies, so each counts only its share.
#define ROUND_TRIP_COST (64 * KIB)
#define COST_PER_MICROSECOND 200

// A work this large has more behind it, so it counts in advance.
#define FEWEST_BULK_LINES 131072

// What is read for one step stays in the processor's cache until it is probed.
#define STEP_SIZE (8 * MIB)

#define PREFETCH_DISTANCE 16

// A page with more has keys that were made to collide, or a wrong directory.
#define MOST_PAGE_ENTRIES 4096

// Lines of one shard, of which the first `count` have no answer yet; and the parts to ask.
struct walk {
    uint32_t shard;
    uint32_t since; // the parts of this generation and before are known to lack them all
    struct probe *probes;
    size_t count;
    uint32_t begin;
    uint32_t end; // it goes down to `begin`
};

// The reading of one part for a walk.
struct job {
    struct walk *walk;
    uint32_t index;
    const char *whole;
    const char *directory; // or else this much of it: from `first_page` on
    uint32_t first_page;
    struct page *pages; // one for each probe; in a frozen part they are blocks
};

struct search {
    struct cache *cache;
    const struct query *query;
    int64_t first_live_epoch;
    struct buffer walks;
    struct buffer jobs; // of this step, walk by walk
    size_t probe_count; // of all those
    uint64_t waiting_cost;
};

static struct walk *walk_at(const struct search *search, size_t index) {
    return (struct walk *)search->walks.data + index;
}

static size_t walk_count(const struct search *search) {
    return search->walks.size / sizeof(struct walk);
}

static struct job *job_at(const struct search *search, size_t index) {
    return (struct job *)search->jobs.data + index;
}

static size_t job_count(const struct search *search) {
    return search->jobs.size / sizeof(struct job);
}

static struct shard *shard_of(const struct search *search, const struct walk *walk) {
    return &search->cache->shards[walk->shard];
}

static const struct part *part_of(const struct search *search, const struct job *job) {
    return &shard_of(search, job->walk)->head.parts[job->index];
}

// Moves to the front the probes that have no answer and a key of at most `last`, and counts them.
// It has no branch, since none could be predicted.
static size_t take_open(struct probe *probes, size_t count, uint64_t last) {
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        struct probe probe = probes[i];
        probes[i] = probes[taken];
        probes[taken] = probe;
        taken += (probe.presence == URL_ABSENT) & (probe.fingerprint <= last);
    }
    return taken;
}

// Halves the keys from `first` on until they lie in one range.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than a key has bits
static void add_range_walks(struct search *search, struct walk walk, uint64_t first,
                            unsigned depth) {
    struct range range = head_range(&shard_of(search, &walk)->head, first);
    for (; walk.count > 0 && depth < range.depth; depth++) {
        uint64_t last = last_key_of(first, depth + 1);
        struct walk upper = walk;
        walk.count = take_open(walk.probes, walk.count, last);
        upper.probes += walk.count;
        upper.count -= walk.count;
        if (upper.count > 0) {
            add_range_walks(search, upper, last + 1, depth + 1);
        }
    }
    walk.begin = range.begin;
    walk.end = range.end;
    buffer_append(&search->walks, &walk, walk.count > 0 ? sizeof walk : 0);
}

static bool can_answer(const struct search *search, const struct walk *walk, uint32_t index) {
    const struct shard *shard = shard_of(search, walk);
    const struct part *part = &shard->head.parts[index];
    return part->count > 0 && part->epoch >= search->first_live_epoch &&
           shard->copies[index].generation > walk->since;
}

// Passes over the parts that cannot. False at the walk's end.
static bool find_next_part(const struct search *search, struct walk *walk) {
    for (; walk->count > 0 && walk->end > walk->begin && !shard_of(search, walk)->is_stale;
         walk->end--) {
        if (can_answer(search, walk, walk->end - 1)) {
            return true;
        }
    }
    return false;
}

static void probe(const struct search *search, const struct job *job) {
    const struct part *part = part_of(search, job);
    const struct walk *walk = job->walk;
    enum presence if_seen =
        part->epoch >= search->query->lasting_epoch ? URL_KNOWN : URL_KNOWN_EARLIER;
    if (job->whole && part->kind == KIND_RUN) {
        sorted_run_probe(part, job->whole, walk->probes, walk->count, if_seen);
    } else if (job->whole) {
        old_part_probe(part, job->whole, search->query->work->digests, walk->probes, walk->count,
                       if_seen);
    }
    for (size_t i = 0; !job->whole && i < walk->count; i++) {
        if (part->kind == KIND_RUN) {
            page_probe(part, &job->pages[i], &walk->probes[i], if_seen);
        } else {
            old_block_probe(part, job->pages[i].bytes, &walk->probes[i], if_seen);
        }
    }
}

// Without removals or dates to heed, the order makes no difference to the answers. Then the oldest
// goes first, since it has most of the repeats.
static void probe_held_parts(void *context, size_t index) {
    const struct search *search = context;
    struct walk *walk = walk_at(search, index);
    const struct shard *shard = shard_of(search, walk);
    bool needs_order = search->query->lasting_epoch > search->first_live_epoch;
    uint32_t end = walk->end;
    for (; find_next_part(search, walk) && shard->copies[walk->end - 1].pieces[PIECE_WHOLE].is_held;
         walk->end--) {
        needs_order |= shard->head.parts[walk->end - 1].removal_count > 0;
    }
    for (uint32_t step = 0; step < end - walk->end && walk->count > 0; step++) {
        uint32_t next = needs_order ? end - 1 - step : walk->end + step;
        if (can_answer(search, walk, next)) {
            probe(search, &(struct job){walk, next,
                                        .whole = shard->copies[next].pieces[PIECE_WHOLE].bytes});
            walk->count = take_open(walk->probes, walk->count, UINT64_MAX);
        }
    }
}

// A walk's jobs must be done in order, so the call for the first does them all.
static void probe_read_parts(void *context, size_t first) {
    const struct search *search = context;
    struct walk *walk = job_at(search, first)->walk;
    if ((first > 0 && job_at(search, first - 1)->walk == walk) ||
        shard_of(search, walk)->is_stale) {
        return;
    }
    for (size_t i = first; i < job_count(search) && job_at(search, i)->walk == walk; i++) {
        probe(search, job_at(search, i));
    }
    walk->count = take_open(walk->probes, walk->count, UINT64_MAX);
}

static void want_directory(struct search *search, struct job *job) {
    const struct part *run = part_of(search, job);
    const struct walk *walk = job->walk;
    if (shard_of(search, walk)->copies[job->index].pieces[PIECE_DIRECTORY].bytes ||
        cache_would_hold(search->cache, run, sorted_run_directory_size(run))) {
        job->directory = cache_want(search->cache, walk->shard, job->index, PIECE_DIRECTORY);
        return;
    }
    uint32_t last_page = 0;
    job->first_page = UINT32_MAX;
    for (size_t i = 0; i < walk->count; i++) {
        uint32_t page = sorted_run_page_of(run, walk->probes[i].fingerprint);
        job->first_page = MIN(job->first_page, page);
        last_page = MAX(last_page, page);
    }
    job->directory = cache_want_bytes(search->cache, walk->shard, job->index,
                                      job->first_page * DIRECTORY_ITEM_SIZE,
                                      (last_page - job->first_page + 2) * DIRECTORY_ITEM_SIZE);
}

static void add_job(struct search *search, struct walk *walk) {
    struct cache *cache = search->cache;
    struct job *job = buffer_extend(&search->jobs, sizeof *job);
    *job = (struct job){walk, .index = --walk->end};
    const struct part *part = part_of(search, job);
    const struct copy *copy = &shard_of(search, walk)->copies[job->index];
    search->probe_count += walk->count;
    if (copy->pieces[PIECE_WHOLE].bytes || copy->failure_count > 0 || part->kind > KIND_TABLE ||
        walk->count * READ_COST >= part->size || cache_would_hold(cache, part, part->size)) {
        job->whole = cache_want(cache, walk->shard, job->index, PIECE_WHOLE);
        return;
    }
    job->pages = cache_borrow(cache, walk->count * sizeof *job->pages);
    cache->step_size += walk->count * READ_COST / 2; // for the pages, which are wanted later
    if (part->kind == KIND_RUN) {
        want_directory(search, job);
    }
}

static void want_pages(struct search *search, struct job *job) {
    const struct part *part = part_of(search, job);
    const struct walk *walk = job->walk;
    for (size_t i = 0; !job->whole && i < walk->count && !shard_of(search, walk)->is_stale; i++) {
        struct page *page = &job->pages[i];
        if (part->kind == KIND_RUN) {
            uint32_t number = sorted_run_page_of(part, walk->probes[i].fingerprint);
            const char *items = job->directory + (number - job->first_page) * DIRECTORY_ITEM_SIZE;
            if (!page_locate(part, number, items, page) || page->count > MOST_PAGE_ENTRIES) {
                cache_doubt(search->cache, walk->shard, job->index);
                return;
            }
        } else {
            page->offset =
                old_block_offset(part, &search->query->work->digests[walk->probes[i].line]);
            page->size = old_block_size(part);
        }
        page->bytes =
            cache_want_bytes(search->cache, walk->shard, job->index, page->offset, page->size);
    }
}

static void check_pages(struct search *search, const struct job *job) {
    const struct walk *walk = job->walk;
    for (size_t i = 0; job->directory && i < walk->count && !shard_of(search, walk)->is_stale;
         i++) {
        if (!page_is_intact(part_of(search, job), &job->pages[i])) {
            cache_doubt(search->cache, walk->shard, job->index);
        }
    }
}

static bool do_jobs(struct search *search, struct error *error) {
    struct cache *cache = search->cache;
    if (job_count(search) == 0) {
        return true;
    }
    int64_t start = clock_steady();
    cache_want_ahead(cache);
    bool ok = cache_load(cache, error);
    for (size_t i = 0; ok && i < job_count(search); i++) {
        want_pages(search, job_at(search, i));
    }
    ok = ok && cache_load(cache, error);
    uint64_t waited = (uint64_t)(clock_steady() - start) / MAX(search->query->worker_count, 1);
    search->waiting_cost += MAX(waited * COST_PER_MICROSECOND, ROUND_TRIP_COST);
    for (size_t i = 0; ok && i < job_count(search); i++) {
        check_pages(search, job_at(search, i));
    }
    if (ok) {
        threads_share(probe_read_parts, search, job_count(search), search->probe_count);
    }
    search->jobs.size = search->probe_count = 0;
    cache_release(cache);
    return ok;
}

// Takes the walks to their ends, but for those whose shards turn stale.
static bool finish_walks(struct search *search, struct error *error) {
    struct cache *cache = search->cache;
    size_t probe_count = 0;
    for (size_t i = 0; i < walk_count(search); i++) {
        probe_count +=
            find_next_part(search, walk_at(search, i)) ? 2 * walk_at(search, i)->count : 0;
    }
    threads_share(probe_held_parts, search, walk_count(search), probe_count);
    for (size_t i = 0; i < walk_count(search); i++) {
        while (find_next_part(search, walk_at(search, i))) {
            add_job(search, walk_at(search, i));
            if (cache->step_size >= STEP_SIZE &&
                !(do_jobs(search, error) && observer_check(cache->store->retry->observer, error))) {
                return false;
            }
        }
    }
    bool ok = do_jobs(search, error);
    search->walks.size = 0;
    return ok;
}

// Empties the groups that have all their answers. The others' shards are stale.
static bool ask_shards(struct search *search, struct walk *groups, size_t count,
                       struct error *error) {
    for (struct walk *group = groups; group < groups + count; group++) {
        if (group->count > 0) {
            add_range_walks(search, *group, 0, 0);
        }
    }
    if (!finish_walks(search, error)) {
        return false;
    }
    for (struct walk *group = groups; group < groups + count; group++) {
        group->end = group->count > 0 && !search->query->has_only_keys
                         ? shard_of(search, group)->head.frozen_count
                         : 0;
        if (group->end > 0) {
            group->count = take_open(group->probes, group->count, UINT64_MAX);
            buffer_append(&search->walks, group, sizeof *group);
        }
    }
    if (!finish_walks(search, error)) {
        return false;
    }
    for (struct walk *group = groups; group < groups + count; group++) {
        bool is_stale = group->count > 0 && shard_of(search, group)->is_stale;
        group->count = is_stale ? take_open(group->probes, group->count, UINT64_MAX) : 0;
    }
    return true;
}

// Each shard has two groups, so that lines which are looked up again read only what has come since.
// Returns the number of probes.
static size_t make_groups(const struct cache *cache, const struct query *query, struct walk *groups,
                          struct probe *probes) {
    const struct digest *digests = query->work->digests;
    const uint32_t *absent_since = query->work->absent_since;
    size_t count = 0;
    for (size_t i = 0; i < query->count; i++) {
        uint32_t line = query->lines[i];
        bool is_asked = absent_since[line] != cache->generation;
        query->presences[line] = URL_ABSENT;
        query->lines[count] = line;
        count += is_asked;
        groups[2 * digests[line].shard + (absent_since[line] > 0)].count += is_asked;
    }
    for (uint32_t i = 0; i < 2 * cache->settings->shard_count; i++) {
        size_t size = groups[i].count;
        groups[i] = (struct walk){i / 2, UINT32_MAX, .probes = probes};
        probes += size;
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t line = query->lines[i];
        struct walk *group = &groups[2 * digests[line].shard + (absent_since[line] > 0)];
        group->since = MIN(group->since, absent_since[line]);
        __builtin_prefetch(group->probes + group->count + PREFETCH_DISTANCE, 1);
        group->probes[group->count++] =
            (struct probe){digests[line].fingerprint, line & MAX_PROBED_LINE, URL_ABSENT};
    }
    return count;
}

static bool look_up(struct cache *cache, const struct query *query, struct error *error) {
    struct search search = {cache, query,
                            .first_live_epoch = first_live_epoch(cache->settings, query->now)};
    size_t group_count = 2 * (size_t)cache->settings->shard_count;
    struct walk *groups = allocate(group_count, sizeof *groups);
    struct probe *probes = reallocate(NULL, query->count, sizeof *probes);
    size_t count = make_groups(cache, query, groups, probes);
    uint32_t generation = cache->generation;
    cache->asked_cost += query->work->count >= FEWEST_BULK_LINES ? 2 * count * READ_COST : 0;
    bool ok = true;
    for (struct conflicts conflicts = {0}; ok; ok = cache_renew(cache, &conflicts, error)) {
        ok = ask_shards(&search, groups, group_count, error);
        size_t open_count = 0;
        for (size_t i = 0; i < group_count; i++) {
            open_count += groups[i].count;
        }
        if (!ok || open_count == 0) {
            break;
        }
    }
    for (size_t i = 0; ok && i < count; i++) {
        query->presences[probes[i].line] = probes[i].presence;
    }
    for (size_t i = 0; ok && i < count; i++) {
        uint32_t line = query->lines[i];
        query->work->absent_since[line] = query->presences[line] == URL_ABSENT ? generation : 0;
    }
    cache->asked_cost += count * READ_COST + search.waiting_cost;
    buffer_free(&search.walks);
    buffer_free(&search.jobs);
    free(probes);
    free(groups);
    return ok;
}

static struct digest digest(const struct settings *settings, struct span key, void *detail) {
    (void)detail;
    return digest_of(key, settings->shard_count);
}

const struct scheme_operations blocked_scheme = {digest, .look_up = look_up};
