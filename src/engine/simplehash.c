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

// The bitmap's bytes that a query needs: all of them, or one for each offset of each line.
struct bits {
    unsigned char *bytes;
    bool is_whole;
    struct entries added; // the offsets that are set in this copy alone, unless it is whole
};

// A filter that was dropped has no bitmap either, and reading its head tells the two apart.
static bool fail_short_bitmap(struct cache *cache, struct error *error) {
    return cache_read_heads(cache, 0, 1, error) &&
           fail_part_damaged(error, cache->settings, 0, PART_BITMAP);
}

// The script makes its bitmap only as long as it has to.
static bool read_bits(struct cache *cache, const struct query *query, struct bits *bits,
                      struct error *error) {
    size_t seed_count = cache->settings->seeds.count;
    size_t size = bitmap_size(cache->settings);
    size_t count = query->count * seed_count;
    bits->is_whole = count * READ_COST >= size && size < WORKING_SIZE;
    size = bits->is_whole ? size : count;
    count = bits->is_whole ? 1 : count;
    bits->bytes = memset(cache_borrow(cache, size), 0, size);
    struct range_read *reads = allocate(count, sizeof *reads);
    for (size_t i = 0; i < count; i++) {
        uint32_t offset =
            bits->is_whole ? 0 : offsets_of(query, i / seed_count)[i % seed_count] / 8;
        reads[i] = (struct range_read){0, PART_BITMAP, offset, (uint32_t)(size / count),
                                       .data = (char *)bits->bytes + i};
    }
    bool ok = store_read_ranges(cache->store, reads, count, error);
    for (size_t i = 0; ok && i < count && !query->is_bare; i++) {
        ok = !reads[i].is_short || fail_short_bitmap(cache, error);
    }
    free(reads);
    return ok;
}

static bool has_bit(struct bits *bits, size_t index, uint32_t offset, bool sets_it) {
    unsigned char *byte = &bits->bytes[bits->is_whole ? offset / 8 : index];
    uint64_t name = (offset + (uint64_t)1) * 0x9e3779b97f4a7c15; // spread, as the index needs
    bool is_set = (*byte & bitmap_mask(offset)) || entries_find(&bits->added, name, 0);
    if (!is_set && sets_it && bits->is_whole) {
        *byte |= bitmap_mask(offset);
    } else if (!is_set && sets_it) {
        entries_add(&bits->added, (struct entry){.fingerprint = name});
    }
    return is_set;
}

// The script sets a line's bits before it tests the next, and so does this, in its own copy. A
// repeat of a line that is only being claimed is left to the journal, which knows better.
static void test_lines(const struct query *query, size_t seed_count, struct bits *bits) {
    struct entries absent = {0};
    bool writes = task_writes(query->task);
    for (size_t i = 0; i < query->count; i++) {
        uint64_t fingerprint = query->work->digests[query->lines[i]].fingerprint;
        bool is_known = !entries_find(&absent, fingerprint, 0);
        for (size_t seed = 0; seed < seed_count; seed++) {
            is_known &= has_bit(bits, i * seed_count + seed, offsets_of(query, i)[seed], writes);
        }
        query->presences[query->lines[i]] = is_known ? URL_KNOWN : URL_ABSENT;
        if (!is_known && writes && i + 1 < query->count) {
            entries_add(&absent, (struct entry){.fingerprint = fingerprint});
        }
    }
    entries_free(&absent);
}

static bool look_up(struct cache *cache, const struct query *query, struct error *error) {
    struct bits bits = {0};
    bool ok = read_bits(cache, query, &bits, error);
    if (ok) {
        test_lines(query, cache->settings->seeds.count, &bits);
    }
    entries_free(&bits.added);
    cache_release(cache);
    return ok;
}

static bool check(struct cache *cache, struct error *error) {
    char byte;
    struct range_read read = {0, PART_BITMAP, (uint32_t)bitmap_size(cache->settings) - 1, 1,
                              .data = &byte};
    return store_read_ranges(cache->store, &read, 1, error) &&
           (!read.is_short || fail_short_bitmap(cache, error));
}

static bool store_details(struct store *store, struct span details, struct error *error) {
    return store_set_bits(store, (const uint32_t *)details.data, details.size / sizeof(uint32_t),
                          error);
}

const struct scheme_operations simplehash_scheme = {digest, look_up, store_details, check};
