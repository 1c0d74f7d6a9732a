#include "engine/cache.h"

#include "base/threads.h"
#include "bloom/sorted_run.h"
#include "old/old.h"

#include <math.h>

// What a read takes beside its bytes, here and in the store.
#define MEMORY_PER_READ 400
#define MEMORY_PER_PART 256

#define BYTES_VERIFIED_PER_PROBE 128

#define MOST_AHEAD_SIZE MIB
#define MOST_AHEAD_PARTS 512 // that are looked at

// A fold can spoil one read, and a server that goes back in time the next.
#define DAMAGING_FAILURE_COUNT 4

#define LEVELS_PER_DOUBLING 8
#define LEVEL_COUNT (100 * LEVELS_PER_DOUBLING)

struct want {
    uint32_t index;
    enum piece_kind kind;
    bool is_good;
};

void cache_init(struct cache *cache, struct store *store, const struct settings *settings) {
    *cache = (struct cache){store, settings,
                            .shards = allocate(settings->shard_count, sizeof *cache->shards)};
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        cache->shards[shard].head = EMPTY_HEAD;
    }
}

static void drop_piece(struct cache *cache, struct piece *piece) {
    if (piece->is_held) {
        cache->held_size -= piece->size;
        pages_free(piece->bytes, piece->size + PART_PADDING);
    }
    *piece = (struct piece){0};
}

static void free_head(struct cache *cache, struct shard *shard) {
    for (uint32_t i = 0; i < shard->head.count; i++) {
        drop_piece(cache, &shard->copies[i].pieces[PIECE_WHOLE]);
        drop_piece(cache, &shard->copies[i].pieces[PIECE_DIRECTORY]);
        cache->size -= shard->head.parts[i].size;
        cache->item_count -= shard->head.parts[i].count;
    }
    cache->part_count -= shard->head.count;
    free(shard->copies);
    head_free(&shard->head);
    buffer_free(&shard->record);
}

void cache_free(struct cache *cache) {
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        free_head(cache, &cache->shards[shard]);
    }
    free(cache->shards);
    pages_free(cache->working_area, WORKING_SIZE);
    buffer_free(&cache->reads);
    buffer_free(&cache->wants);
    buffer_free(&cache->overflow);
}

size_t cache_memory(const struct cache *cache) {
    return WORKING_SIZE + cache->largest_frozen_size + (size_t)cache->part_count * MEMORY_PER_PART;
}

// What to hold

// The size that it would have if it spanned its whole shard.
static double spread_size(const struct part *part, size_t size) {
    return ldexp((double)size, part->depth);
}

static unsigned level_of(const struct part *part, size_t size) {
    return (unsigned)(LEVELS_PER_DOUBLING * log2(spread_size(part, size)));
}

// Directories come first, since they save a round trip for a hundredth of the memory.
static unsigned find_unheld_level(const struct cache *cache) {
    uint64_t sizes[LEVEL_COUNT] = {0};
    for (uint32_t shard = 0; shard < cache->settings->shard_count; shard++) {
        const struct head *head = &cache->shards[shard].head;
        for (uint32_t i = 0; i < head->count; i++) {
            const struct part *part = &head->parts[i];
            size_t size = part->kind == KIND_RUN ? sorted_run_directory_size(part) : 0;
            sizes[size ? level_of(part, size) : 0] += size;
            sizes[level_of(part, part->size)] += part->size - size;
        }
    }
    unsigned level = 0;
    for (uint64_t sum = 0; level < LEVEL_COUNT && (sum += sizes[level]) <= cache->hold_limit;) {
        level++;
    }
    return level;
}

static void plan_holding(struct cache *cache) {
    cache->must_plan = false;
    cache->unheld_level = cache->size <= cache->hold_limit ? LEVEL_COUNT : find_unheld_level(cache);
    for (uint32_t index = 0;
         cache->unheld_level < LEVEL_COUNT && index < cache->settings->shard_count; index++) {
        struct shard *shard = &cache->shards[index];
        for (uint32_t i = 0; i < shard->head.count; i++) {
            for (struct piece *piece = shard->copies[i].pieces;
                 piece < shard->copies[i].pieces + PIECE_OTHER; piece++) {
                if (piece->is_held &&
                    level_of(&shard->head.parts[i], piece->size) >= cache->unheld_level) {
                    drop_piece(cache, piece);
                }
            }
        }
    }
}

// The limit is rounded, so that not every small change of it makes for a new plan.
void cache_set_hold_limit(struct cache *cache, size_t limit) {
    limit -= limit < MIB ? 0 : limit % MIB;
    if (limit != cache->hold_limit || cache->must_plan) {
        cache->hold_limit = limit;
        plan_holding(cache);
    }
}

bool cache_would_hold(const struct cache *cache, const struct part *part, size_t size) {
    return cache->held_size + size <= cache->hold_limit &&
           spread_size(part, size) * cache->settings->shard_count <= (double)cache->asked_cost &&
           level_of(part, size) < cache->unheld_level;
}

// Heads

static bool is_same_part(const struct part *a, const struct part *b) {
    return a->number == b->number && a->salt == b->salt && a->checksum == b->checksum &&
           a->size == b->size;
}

// Parts keep their order, so a search that begins at the last find is short. Returns the count of
// the head's parts if it has none like it.
static uint32_t find_part(const struct head *head, const struct part *part, uint32_t *last_find) {
    for (uint32_t step = 0; part->number < head->next_part && step < head->count; step++) {
        uint32_t index = (*last_find + step) % head->count;
        if (is_same_part(&head->parts[index], part)) {
            return *last_find = index;
        }
    }
    return head->count;
}

// Takes the record. Even after an upgrade it can be an old one, if a server has gone back in time.
static bool take_head(struct cache *cache, uint32_t index, struct buffer *record,
                      struct error *error) {
    struct shard *shard = &cache->shards[index];
    struct head head;
    if (!head_decode(buffer_span(record), cache->settings, index, &head)) {
        head_free(&head);
        if (!old_head_decode(buffer_span(record), cache->settings, index, &head, NULL)) {
            head_free(&head);
            return fail_head_damaged(error, cache->settings, index,
                                     record->size ? "malformed" : "missing");
        }
    }
    cache->generation++;
    struct copy *copies = allocate(head.count, sizeof *copies);
    for (uint32_t i = 0, last_find = 0; i < head.count; i++) {
        uint32_t old = find_part(&shard->head, &head.parts[i], &last_find);
        copies[i].generation = cache->generation;
        if (old < shard->head.count) {
            copies[i] = shard->copies[old];
            shard->copies[old] = (struct copy){.generation = cache->generation};
        }
        cache->size += head.parts[i].size;
        cache->item_count += head.parts[i].count;
        if (i < head.frozen_count) {
            cache->largest_frozen_size = MAX(cache->largest_frozen_size, head.parts[i].size);
        }
    }
    free_head(cache, shard);
    cache->part_count += head.count;
    cache->must_plan = true;
    *shard = (struct shard){head, copies, .record = *record};
    *record = (struct buffer){0};
    return true;
}

static bool read_heads(struct cache *cache, uint32_t first, uint32_t end, bool only_stale,
                       struct error *error) {
    struct head_read *reads = allocate(end - first, sizeof *reads);
    size_t count = 0;
    for (uint32_t shard = first; shard < end; shard++) {
        reads[count].shard = shard;
        count += !only_stale || cache->shards[shard].is_stale;
    }
    bool ok = store_read_heads(cache->store, reads, count, error);
    for (struct head_read *read = reads; read < reads + count; read++) {
        struct shard *shard = &cache->shards[read->shard];
        bool is_same = read->record.size > 0 &&
                       span_equal(buffer_span(&read->record), buffer_span(&shard->record));
        ok = ok && (is_same || take_head(cache, read->shard, &read->record, error));
        if (ok) {
            shard->stamp = read->stamp;
            shard->is_stale = false;
        }
        buffer_free(&read->record);
    }
    free(reads);
    cache_set_hold_limit(cache, cache->hold_limit);
    return ok;
}

bool cache_read_heads(struct cache *cache, uint32_t first, uint32_t end, struct error *error) {
    return read_heads(cache, first, end, false, error);
}

bool cache_renew(struct cache *cache, struct conflicts *conflicts, struct error *error) {
    return retry_after_conflict(cache->store->retry, conflicts, error) &&
           read_heads(cache, 0, cache->settings->shard_count, true, error);
}

// Steps

// The area is used again and again, since fresh pages cost more than reading into them.
void *cache_borrow(struct cache *cache, size_t size) {
    size = roundup(size + PART_PADDING, sizeof(uint64_t));
    if (cache->borrowed_size + size > WORKING_SIZE) {
        struct piece piece = {pages_allocate(size), .size = (uint32_t)size};
        buffer_append(&cache->overflow, &piece, sizeof piece);
        return piece.bytes;
    }
    if (!cache->working_area) {
        cache->working_area = pages_allocate(WORKING_SIZE);
    }
    cache->borrowed_size += size;
    return cache->working_area + cache->borrowed_size - size;
}

static const char *queue_read(struct cache *cache, uint32_t shard, struct want want, size_t offset,
                              struct piece piece) {
    struct range_read read = {shard,
                              cache->shards[shard].head.parts[want.index].number,
                              (uint32_t)offset,
                              piece.size,
                              piece.bytes,
                              false};
    buffer_append(&cache->reads, &read, sizeof read);
    buffer_append(&cache->wants, &want, sizeof want);
    cache->step_size += piece.size + MEMORY_PER_READ;
    return piece.bytes;
}

const char *cache_want(struct cache *cache, uint32_t shard, uint32_t index, enum piece_kind kind) {
    const struct part *part = &cache->shards[shard].head.parts[index];
    struct piece *piece = &cache->shards[shard].copies[index].pieces[kind];
    if (piece->bytes) {
        return piece->bytes;
    }
    piece->size = kind == PIECE_WHOLE ? part->size : sorted_run_directory_size(part);
    piece->is_held = cache_would_hold(cache, part, piece->size);
    piece->bytes = piece->is_held ? pages_allocate_filled(piece->size + PART_PADDING)
                                  : cache_borrow(cache, piece->size);
    cache->held_size += piece->is_held ? piece->size : 0;
    return queue_read(cache, shard, (struct want){index, kind, false}, 0, *piece);
}

void cache_want_ahead(struct cache *cache) {
    uint32_t shard_count = cache->settings->shard_count;
    for (uint32_t step = 0, count = 0; step < shard_count && count < MOST_AHEAD_PARTS; step++) {
        uint32_t index = cache->ahead_shard;
        const struct shard *shard = &cache->shards[index];
        for (uint32_t i = 0; i < shard->head.count && !shard->is_stale; i++, count++) {
            const struct part *part = &shard->head.parts[i];
            if (cache->step_size >= MOST_AHEAD_SIZE) {
                return;
            }
            if (part->count > 0 && cache_would_hold(cache, part, part->size)) {
                cache_want(cache, index, i, PIECE_WHOLE);
            } else if (part->kind == KIND_RUN && !shard->copies[i].pieces[PIECE_WHOLE].bytes &&
                       cache_would_hold(cache, part, sorted_run_directory_size(part))) {
                cache_want(cache, index, i, PIECE_DIRECTORY);
            }
        }
        cache->ahead_shard = (index + 1) % shard_count;
    }
}

const char *cache_want_bytes(struct cache *cache, uint32_t shard, uint32_t index, size_t offset,
                             size_t size) {
    return queue_read(cache, shard, (struct want){index, PIECE_OTHER, false}, offset,
                      (struct piece){cache_borrow(cache, size), .size = (uint32_t)size});
}

static struct range_read *read_at(const struct cache *cache, size_t index) {
    return (struct range_read *)cache->reads.data + index;
}

static struct want *want_at(const struct cache *cache, size_t index) {
    return (struct want *)cache->wants.data + index;
}

static void verify(void *context, size_t index) {
    const struct cache *cache = context;
    const struct range_read *read = read_at(cache, cache->loaded_count + index);
    struct want *want = want_at(cache, cache->loaded_count + index);
    const struct shard *shard = &cache->shards[read->shard];
    const struct part *part = &shard->head.parts[want->index];
    if (read->is_short || want->kind != PIECE_WHOLE) {
        want->is_good = !read->is_short;
    } else if (part->kind > KIND_TABLE) {
        want->is_good = old_list_take(part, read->data, buffer_span(&shard->record));
    } else {
        want->is_good = (!part->checksum || part_checksum(part, read->data) == part->checksum) &&
                        (part->kind != KIND_RUN || sorted_run_is_sound(part, read->data));
    }
}

// After this the part is read whole, which tells for certain.
void cache_doubt(struct cache *cache, uint32_t shard, uint32_t index) {
    struct copy *copy = &cache->shards[shard].copies[index];
    copy->failure_count = MAX(copy->failure_count, 1);
    cache->shards[shard].is_stale = true;
}

bool cache_is_damaged(const struct copy *copy) {
    return copy->failure_count >= DAMAGING_FAILURE_COUNT;
}

bool cache_load(struct cache *cache, struct error *error) {
    size_t first = cache->loaded_count;
    size_t end = cache->reads.size / sizeof(struct range_read);
    if (first == end) {
        return true;
    }
    if (!store_read_ranges(cache->store, read_at(cache, first), end - first, error)) {
        return false;
    }
    threads_share(verify, cache, end - first,
                  first == 0 ? cache->step_size / BYTES_VERIFIED_PER_PROBE : 0);
    cache->loaded_count = end;
    bool ok = true;
    for (size_t i = first; i < end; i++) {
        const struct range_read *read = read_at(cache, i);
        const struct want *want = want_at(cache, i);
        struct copy *copy = &cache->shards[read->shard].copies[want->index];
        if (want->kind == PIECE_WHOLE) {
            copy->failure_count =
                want->is_good ? 0 : (uint8_t)MIN(copy->failure_count + 1, DAMAGING_FAILURE_COUNT);
            copy->is_verified = want->is_good;
        }
        if (!want->is_good) {
            cache_doubt(cache, read->shard, want->index);
        }
        if (cache_is_damaged(copy)) {
            ok = fail_part_damaged(error, cache->settings, read->shard, read->part);
        }
    }
    return ok;
}

void cache_release(struct cache *cache) {
    for (size_t i = 0; i < cache->reads.size / sizeof(struct range_read); i++) {
        const struct want *want = want_at(cache, i);
        struct piece *pieces = cache->shards[read_at(cache, i)->shard].copies[want->index].pieces;
        if (want->kind == PIECE_WHOLE) {
            drop_piece(cache, &pieces[PIECE_DIRECTORY]); // which is needless now, or was wrong
        }
        if (want->kind != PIECE_OTHER && !(want->is_good && pieces[want->kind].is_held)) {
            drop_piece(cache, &pieces[want->kind]);
        }
    }
    const struct piece *pieces = (struct piece *)cache->overflow.data;
    for (size_t i = 0; i < cache->overflow.size / sizeof *pieces; i++) {
        pages_free(pieces[i].bytes, pieces[i].size);
    }
    cache->reads.size = cache->wants.size = cache->overflow.size = 0;
    cache->loaded_count = cache->step_size = cache->borrowed_size = 0;
}

// Commits

struct next_head next_head_of(const struct cache *cache, uint32_t shard) {
    const struct head *head = &cache->shards[shard].head;
    return (struct next_head){
        shard, .head = {FORMAT_VERSION, head->fold_id, .next_part = head->next_part}};
}

void next_head_add_new(struct next_head *next, struct part part, char *bytes) {
    part.number = next->head.next_part++;
    head_add(&next->head, part);
    buffer_append(&next->bytes, &bytes, sizeof bytes);
}

// NULL unless the part is new.
static char **new_bytes_of(const struct next_head *next, uint32_t index) {
    size_t later_count = next->head.next_part - next->head.parts[index].number;
    size_t count = next->bytes.size / sizeof(char *);
    return later_count <= count ? (char **)next->bytes.data + count - later_count : NULL;
}

void next_head_free(struct next_head *next) {
    for (uint32_t i = 0; i < next->head.count; i++) {
        if (new_bytes_of(next, i)) {
            pages_free(*new_bytes_of(next, i), next->head.parts[i].size + PART_PADDING);
        }
    }
    head_free(&next->head);
    buffer_free(&next->bytes);
}

struct prepared {
    struct buffer record;
    struct buffer writes;
};

static void add_write(struct prepared *prepared, struct write write) {
    buffer_append(&prepared->writes, &write, sizeof write);
}

// A worker of an older release may still be writing into a layer. A write that changes nothing
// takes the layer out of its reach.
static void prepare(const struct cache *cache, const struct next_head *next,
                    struct prepared *prepared) {
    const struct head *old = &cache->shards[next->shard].head;
    bool *stays = allocate(old->count, sizeof *stays);
    for (uint32_t i = 0, at = 0; i < next->head.count; i++) {
        const struct part *part = &next->head.parts[i];
        if (new_bytes_of(next, i)) {
            add_write(prepared,
                      whole_part(part->number, (struct span){*new_bytes_of(next, i), part->size}));
            continue;
        }
        while (old->parts[at].number != part->number) {
            at++;
        }
        stays[at] = true;
        if (old->format < FORMAT_VERSION) {
            add_write(prepared, (struct write){part->number, .size = part->size});
        }
    }
    for (uint32_t i = 0; i < old->count; i++) {
        if (!stays[i] && old->parts[i].number >= PART_FIRST_NUMBERED) {
            add_write(prepared, (struct write){.part = old->parts[i].number});
        }
    }
    for (uint32_t part = 0; old->format == 1 && part < PART_BITMAP; part++) {
        add_write(prepared, (struct write){.part = part});
    }
    free(stays);
    head_encode(&next->head, cache->settings, next->shard, &prepared->record);
}

static void hold_new_parts(struct cache *cache, struct next_head *next) {
    for (uint32_t i = 0; i < next->head.count; i++) {
        const struct part *part = &next->head.parts[i];
        char **bytes = new_bytes_of(next, i);
        if (bytes && cache_would_hold(cache, part, part->size)) {
            cache->shards[next->shard].copies[i].pieces[PIECE_WHOLE] =
                (struct piece){*bytes, part->size, true};
            cache->held_size += part->size;
            *bytes = NULL;
        }
    }
}

bool cache_commit(struct cache *cache, struct next_head *nexts, size_t count, bool is_essential,
                  struct error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!head_is_valid(&nexts[i].head, cache->settings)) {
            return fail_head_damaged(error, cache->settings, nexts[i].shard, "malformed");
        }
    }
    struct prepared *prepared = allocate(count, sizeof *prepared);
    struct commit *commits = allocate(count, sizeof *commits);
    for (size_t i = 0; i < count; i++) {
        prepare(cache, &nexts[i], &prepared[i]);
        commits[i] = (struct commit){nexts[i].shard,
                                     cache->shards[nexts[i].shard].stamp,
                                     .head = buffer_span(&prepared[i].record),
                                     .writes = (struct write *)prepared[i].writes.data,
                                     .write_count = prepared[i].writes.size / sizeof(struct write),
                                     .is_essential = is_essential};
    }
    bool ok = store_commit(cache->store, commits, count, error);
    for (size_t i = 0; i < count; i++) {
        struct shard *shard = &cache->shards[nexts[i].shard];
        nexts[i].is_done =
            commits[i].is_done && take_head(cache, nexts[i].shard, &prepared[i].record, error);
        assert(nexts[i].is_done == commits[i].is_done);
        shard->stamp = nexts[i].is_done ? commits[i].stamp : shard->stamp;
        shard->is_stale = !nexts[i].is_done;
        buffer_free(&prepared[i].record);
        buffer_free(&prepared[i].writes);
    }
    cache_set_hold_limit(cache, cache->hold_limit);
    for (size_t i = 0; i < count; i++) {
        if (nexts[i].is_done) {
            hold_new_parts(cache, &nexts[i]);
        }
    }
    free(commits);
    free(prepared);
    return ok;
}
