#include "bloom/probe.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define ROUND_SIZE 1024
#define PREFETCH_DISTANCE 32
#define INTO_SECOND_LEVEL 2 // that cache can wait for more lines at once than the first

typedef bool group_test(const char *group, uint64_t picks);
typedef void group_set(char *group, uint64_t picks);

static bool may_use_vectors = true;

void probe_use_vectors(bool allowed) {
    may_use_vectors = allowed;
}

// Byte i, modulo 64, is the URL's bit in word i of the group. This is SplitMix64.
ALWAYS_INLINE uint64_t picks_for(uint64_t fingerprint, uint32_t group) {
    uint64_t mixed = fingerprint + (group + 1) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

ALWAYS_INLINE char *block_of(const struct view *view, const struct digest *digest) {
    return view_block(view, bloom_block_of(&view->layer, digest));
}

ALWAYS_INLINE void prefetch_block(const struct view *view, const struct digest *digest) {
    const char *block = block_of(view, digest);
    for (size_t group = 0; group < view->layer.group_count; group++) {
        __builtin_prefetch(block + group * GROUP_SIZE, 0, INTO_SECOND_LEVEL);
    }
}

// Nearly every URL that is absent lacks a bit in its block's first group, and fetching a group is
// what takes the time. So a round tests the first groups, and then the whole blocks of the URLs
// that have passed. It has no branch on a result, which could not be predicted. The view is passed
// by value so that stores to the indexes cannot be taken to change it.
ALWAYS_INLINE size_t keep_absent(struct view view, const struct digest *digests, uint32_t *indexes,
                                 size_t count, group_test *has_bits) {
    size_t kept = 0;
    for (size_t first = 0; first < count; first += ROUND_SIZE) {
        uint32_t passed[ROUND_SIZE];
        size_t passed_count = 0;
        for (size_t i = first; i < MIN(first + ROUND_SIZE, count); i++) {
            if (i + 2 * PREFETCH_DISTANCE < count) {
                __builtin_prefetch(&digests[indexes[i + 2 * PREFETCH_DISTANCE]]);
            }
            if (i + PREFETCH_DISTANCE < count) {
                __builtin_prefetch(block_of(&view, &digests[indexes[i + PREFETCH_DISTANCE]]), 0,
                                   INTO_SECOND_LEVEL);
            }
            const struct digest *digest = &digests[indexes[i]];
            bool passes = has_bits(block_of(&view, digest), picks_for(digest->fingerprint, 0));
            indexes[kept] = passed[passed_count] = indexes[i];
            kept += !passes;
            passed_count += passes;
        }
        for (size_t i = 0; i < MIN(passed_count, PREFETCH_DISTANCE / 2); i++) {
            prefetch_block(&view, &digests[passed[i]]);
        }
        for (size_t i = 0; i < passed_count; i++) {
            if (i + PREFETCH_DISTANCE / 2 < passed_count) {
                prefetch_block(&view, &digests[passed[i + PREFETCH_DISTANCE / 2]]);
            }
            const struct digest *digest = &digests[passed[i]];
            const char *block = block_of(&view, digest);
            bool is_present = true;
            for (uint32_t group = 1; group < view.layer.group_count; group++) {
                is_present &= has_bits(block + (size_t)group * GROUP_SIZE,
                                       picks_for(digest->fingerprint, group));
            }
            indexes[kept] = passed[i];
            kept += !is_present;
        }
    }
    return kept;
}

ALWAYS_INLINE void insert(struct view view, const struct digest *digests, size_t count,
                          group_set *set_bits) {
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count) {
            prefetch_block(&view, &digests[i + PREFETCH_DISTANCE]);
        }
        uint32_t index = bloom_block_of(&view.layer, &digests[i]);
        char *block = view_block(&view, index);
        for (uint32_t group = 0; group < view.layer.group_count; group++) {
            set_bits(block + (size_t)group * GROUP_SIZE, picks_for(digests[i].fingerprint, group));
        }
        view_mark_dirty(&view, index);
    }
}

ALWAYS_INLINE bool portable_has_bits(const char *group, uint64_t picks) {
    unsigned all = 1;
    for (size_t word = 0; word < 8; word++, picks >>= 8) {
        all &= (unsigned)(unsigned char)group[word * 8 + (picks >> 3 & 7)] >> (picks & 7);
    }
    return all;
}

ALWAYS_INLINE void portable_set_bits(char *group, uint64_t picks) {
    for (size_t word = 0; word < 8; word++, picks >>= 8) {
        ((unsigned char *)group)[word * 8 + (picks >> 3 & 7)] |= (unsigned char)(1 << (picks & 7));
    }
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,popcnt")))

// The masks of four words, from the low four bytes.
AVX2 ALWAYS_INLINE __m256i masks_for(uint64_t picks) {
    __m256i shifts = _mm256_cvtepu8_epi64(_mm_cvtsi32_si128((int)(picks & 0x3f3f3f3f)));
    return _mm256_sllv_epi64(_mm256_set1_epi64x(1), shifts);
}

AVX2 ALWAYS_INLINE bool avx2_has_bits(const char *group, uint64_t picks) {
    const __m256i_u *halves = (const __m256i_u *)group;
    __m256i missing = _mm256_or_si256(
        _mm256_andnot_si256(_mm256_loadu_si256(halves), masks_for(picks)),
        _mm256_andnot_si256(_mm256_loadu_si256(halves + 1), masks_for(picks >> 32)));
    return _mm256_testz_si256(missing, missing);
}

AVX2 ALWAYS_INLINE void avx2_set_bits(char *group, uint64_t picks) {
    __m256i_u *halves = (__m256i_u *)group;
    _mm256_storeu_si256(halves, _mm256_or_si256(_mm256_loadu_si256(halves), masks_for(picks)));
    _mm256_storeu_si256(halves + 1,
                        _mm256_or_si256(_mm256_loadu_si256(halves + 1), masks_for(picks >> 32)));
}

AVX2 static size_t avx2_keep_absent(const struct view *view, const struct digest *digests,
                                    uint32_t *indexes, size_t count) {
    return keep_absent(*view, digests, indexes, count, avx2_has_bits);
}

AVX2 static void avx2_insert(struct view *view, const struct digest *digests, size_t count) {
    insert(*view, digests, count, avx2_set_bits);
}
#endif

size_t probe_keep_absent(const struct view *view, const struct digest *digests, uint32_t *indexes,
                         size_t count) {
#ifdef __x86_64__
    if (may_use_vectors && __builtin_cpu_supports("avx2")) {
        return avx2_keep_absent(view, digests, indexes, count);
    }
#endif
    return keep_absent(*view, digests, indexes, count, portable_has_bits);
}

void probe_insert(struct view *view, const struct digest *digests, size_t count) {
#ifdef __x86_64__
    if (may_use_vectors && __builtin_cpu_supports("avx2")) {
        avx2_insert(view, digests, count);
        return;
    }
#endif
    insert(*view, digests, count, portable_set_bits);
}

// A search goes past a slot whose item was removed, and ends at one that never had any.
enum {
    SLOT_UNUSED,
    SLOT_REMOVED,
    FIRST_ITEM
};

static uint64_t item_of(uint64_t fingerprint) {
    return fingerprint < FIRST_ITEM ? FIRST_ITEM : fingerprint;
}

// The slot with the item; or else the first that is free, or NULL.
static inline char *find_slot(const struct view *table, uint64_t item) {
    char *bucket = view_block(table, table_block_of(&table->layer, item));
    char *free_slot = NULL;
    for (uint64_t step = 0; step < BUCKET_SLOTS; step++) {
        char *slot = bucket + (item + step) % BUCKET_SLOTS * sizeof item;
        uint64_t value = load_u64(slot);
        if (value == item) {
            return slot;
        }
        free_slot = !free_slot && value < FIRST_ITEM ? slot : free_slot;
        if (value == SLOT_UNUSED) {
            break;
        }
    }
    return free_slot;
}

static void set_slot(const struct view *table, uint64_t fingerprint, char *slot, uint64_t value) {
    store_u64(slot, value);
    view_mark_dirty(table, table_block_of(&table->layer, fingerprint));
}

bool forgotten_has(const struct view *table, uint64_t fingerprint) {
    const char *slot = find_slot(table, item_of(fingerprint));
    return slot && load_u64(slot) >= FIRST_ITEM;
}

bool forgotten_add(const struct view *table, uint64_t fingerprint) {
    char *slot = find_slot(table, item_of(fingerprint));
    if (slot) {
        set_slot(table, fingerprint, slot, item_of(fingerprint));
    }
    return slot != NULL;
}

bool forgotten_remove(const struct view *table, uint64_t fingerprint) {
    view_mark_dirty(table, table_block_of(&table->layer, fingerprint));
    bool is_there = forgotten_has(table, fingerprint);
    if (is_there) {
        set_slot(table, fingerprint, find_slot(table, item_of(fingerprint)), SLOT_REMOVED);
    }
    return is_there;
}

size_t forgotten_count(const struct view *table) {
    size_t count = 0;
    for (size_t offset = 0; offset < table->size; offset += sizeof(uint64_t)) {
        count += load_u64(table->data + offset) >= FIRST_ITEM;
    }
    return count;
}
