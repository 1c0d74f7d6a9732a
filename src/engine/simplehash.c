// The simplehash scheme: URLs in the one bitmap of the Python script. A line's detail is its bit
// offsets. No copy of the bitmap is kept, since Python workers change it unseen.
#include "engine/scheme.h"

// Python's "surrogateescape": a byte that is not UTF-8 stands for this plus its value.
#define ESCAPED_BYTE 0xdc00

static uint32_t take_code_point(struct span *text) {
    uint32_t point;
    size_t size = utf8_decode(*text, &point);
    point = size ? point : ESCAPED_BYTE + (uint32_t)(unsigned char)text->data[0];
    *text = span_after(*text, size ? size : 1);
    return point;
}

// The script's hash, bit for bit: an offset for each seed. The digest names that set of bits.
static struct digest digest(const struct settings *settings, struct span key, void *detail) {
    uint32_t *offsets = detail;
    const struct seeds *seeds = &settings->seeds;
    uint32_t sums[MAX_SEEDS] = {0};
    while (key.size > 0) {
        uint32_t point = take_code_point(&key);
        for (uint32_t i = 0; i < seeds->count; i++) {
            sums[i] = sums[i] * (seeds->values[i] + 1) + point;
        }
    }
    char stored[sizeof sums];
    for (size_t i = 0; i < seeds->count; i++) {
        offsets[i] = sums[i] & (UINT32_MAX >> (32 - settings->bits));
        store_u32(stored + i * sizeof(uint32_t), offsets[i]);
    }
    return (struct digest){.fingerprint =
                               checksum_of((struct span){stored, seeds->count * sizeof(uint32_t)})};
}

static const uint32_t *offsets_of(const struct query *query, size_t index) {
    return (uint32_t *)work_detail(query->work, query->lines[index]);
}

static void hold_blocks(const struct cache *cache, const struct query *query, struct view *view) {
    size_t offset_count = cache->settings->seeds.count;
    size_t size = layer_size(&view->layer);
    if (query->count * offset_count * BLOCK_COMMAND_COST >= size && size <= WORKING_SIZE) {
        view_hold_all(view);
        return;
    }
    for (size_t i = 0; i < query->count; i++) {
        for (size_t seed = 0; seed < offset_count; seed++) {
            view_want(view, offsets_of(query, i)[seed] / 8 / GROUP_SIZE);
        }
    }
    view_hold_wanted(view);
}

static bool has_bits(const struct view *view, const uint32_t *offsets, size_t count,
                     bool sets_them) {
    bool has_all = true;
    for (size_t i = 0; i < count; i++) {
        uint32_t index = offsets[i] / 8;
        unsigned char *byte =
            (unsigned char *)view_block(view, index / GROUP_SIZE) + index % GROUP_SIZE;
        has_all &= (*byte & simplehash_mask(offsets[i])) != 0;
        *byte |= sets_them ? simplehash_mask(offsets[i]) : 0;
    }
    return has_all;
}

// The script sets a line's bits before it tests the next, and so does this, in its own copy. A
// repeat of a line that is only being claimed is left to the journal, which knows better.
static void test_lines(const struct cache *cache, const struct query *query,
                       const struct view *view) {
    struct entries absent = {0};
    bool writes = task_writes(query->task);
    for (size_t i = 0; i < query->count; i++) {
        uint64_t fingerprint = query->work->digests[query->lines[i]].fingerprint;
        bool is_known =
            has_bits(view, offsets_of(query, i), cache->settings->seeds.count, writes) &&
            !entries_find(&absent, fingerprint, 0);
        query->presences[query->lines[i]] = is_known ? URL_KNOWN : URL_ABSENT;
        if (!is_known && writes && i + 1 < query->count) {
            entries_add(&absent, (struct entry){.fingerprint = fingerprint});
        }
    }
    entries_free(&absent);
}

static bool look_up(struct cache *cache, const struct query *query, bool *is_stale,
                    struct error *error) {
    // The bitmap as a layer, so that a view can hold it. A tiny one is shorter than its one block.
    uint32_t block_count = (uint32_t)((simplehash_size(cache->settings) - 1) / GROUP_SIZE + 1);
    struct view view = {.layer = {PART_BITMAP, .block_count = block_count, .group_count = 1}};
    hold_blocks(cache, query, &view);
    cache_queue_view(cache, 0, &view, simplehash_size(cache->settings));
    bool ok = cache_load(cache, is_stale, error);
    if (ok) {
        test_lines(cache, query, &view);
    }
    view_release(&view);
    return ok;
}

static bool store_details(struct store *store, struct span details, struct error *error) {
    return store_set_bits(store, (const uint32_t *)details.data, details.size / sizeof(uint32_t),
                          error);
}

const struct scheme_operations simplehash_scheme = {head_decode, digest, look_up, store_details};
