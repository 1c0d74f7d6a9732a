#include "bloom/sorted_run.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

#define PAGE_BUCKETS (1U << BUCKET_BITS)
#define CHECK_SIZE sizeof(uint16_t)
#define PAGE_OVERHEAD (CHECK_SIZE + PAGE_BUCKETS / 8 + 1) // the last is for rounding up

#define ROUND_SIZE 64 // the bits of a word

struct shape {
    uint64_t first;
    uint32_t page_count;
    unsigned unused_bits; // of a fingerprint, below its key
    unsigned low_bits;    // of a key, below its bucket
    unsigned flag_bits;   // 1 if the run has removals
    unsigned entry_bits;  // those two together
};

static struct shape shape_of(const struct part *run) {
    unsigned free_bits = (unsigned)run->key_bits - run->depth - BUCKET_BITS;
    unsigned page_bits = run->count > PAGE_BUCKETS
                             ? 32 - (unsigned)__builtin_clz((run->count - 1) / PAGE_BUCKETS)
                             : 0;
    page_bits = MIN(page_bits, free_bits);
    unsigned flag_bits = run->removal_count > 0;
    return (struct shape){run->first,          1U << page_bits,
                          64U - run->key_bits, free_bits - page_bits,
                          flag_bits,           free_bits - page_bits + flag_bits};
}

ALWAYS_INLINE uint64_t bucket_of(struct shape shape, uint64_t key) {
    return (key - shape.first) >> (shape.unused_bits + shape.low_bits);
}

ALWAYS_INLINE uint64_t low_bits_of(struct shape shape, uint64_t key) {
    return key >> shape.unused_bits & (((uint64_t)1 << shape.low_bits) - 1);
}

ALWAYS_INLINE size_t page_offset(struct shape shape, size_t page, size_t entries_before) {
    return (shape.page_count + 1) * DIRECTORY_ITEM_SIZE + page * PAGE_OVERHEAD +
           entries_before * (shape.entry_bits + 1) / 8;
}

// At least 57 bits from this one on.
ALWAYS_INLINE uint64_t load_bits(const char *bytes, size_t bit) {
    return load_u64(bytes + bit / 8) >> bit % 8;
}

// `bits` is where the page's buckets begin.
ALWAYS_INLINE uint64_t load_entry(struct shape shape, const char *bits, size_t count,
                                  size_t index) {
    return load_bits(bits, PAGE_BUCKETS + count + index * shape.entry_bits) &
           (((uint64_t)1 << shape.entry_bits) - 1);
}

ALWAYS_INLINE struct page page_at(struct shape shape, uint32_t number, const char *items) {
    uint32_t first = load_u32(items);
    uint32_t end = load_u32(items + DIRECTORY_ITEM_SIZE);
    size_t offset = page_offset(shape, number, first);
    return (struct page){number, (uint32_t)offset,
                         (uint32_t)(page_offset(shape, number + 1, end) - offset),
                         .count = end - first};
}

ALWAYS_INLINE struct page page_in(struct shape shape, uint32_t number, const char *bytes) {
    struct page page = page_at(shape, number, bytes + number * DIRECTORY_ITEM_SIZE);
    page.bytes = bytes + page.offset;
    return page;
}

static uint16_t check_of(const struct part *run, const struct page *page) {
    uint64_t hash = checksum_of((struct span){page->bytes + CHECK_SIZE, page->size - CHECK_SIZE});
    uint64_t place = (uint64_t)run->salt << 32 | page->offset;
    return htole16((uint16_t)((hash + place + page->count) * 0x9e3779b97f4a7c15 >> 48));
}

uint32_t sorted_run_size(const struct part *run) {
    struct shape shape = shape_of(run);
    return (uint32_t)page_offset(shape, shape.page_count, run->count);
}

// Writing

// Each entry stores the whole word that it is in, so that no store waits for the one before it.
static void put_buckets(struct shape shape, const uint64_t *entries, size_t count, char *bits) {
    unsigned shift = shape.unused_bits + shape.low_bits;
    uint64_t word = 0;
    for (size_t i = 0, last_bit = 0; i < count; i++) {
        size_t bit = (entries[i] >> shift) % PAGE_BUCKETS + i + 1;
        word = ((bit ^ last_bit) < 64 ? word : 0) | (uint64_t)1 << bit % 64;
        store_u64(bits + bit / 64 * sizeof word, word);
        last_bit = bit;
    }
}

static void put_low_bits(struct shape shape, const uint64_t *entries, size_t count, char *bits) {
    char *next = bits + (PAGE_BUCKETS + count) / 8;
    unsigned used = count % 8;
    uint64_t word = (unsigned char)*next;
    unsigned shift = shape.unused_bits - shape.flag_bits;
    uint64_t mask = ((uint64_t)1 << shape.entry_bits) - 1;
    for (size_t i = 0; i < count; i++) {
        word |= ((entries[i] >> shift | (entries[i] & REMOVAL)) & mask) << used;
        store_u64(next, word);
        used += shape.entry_bits;
        next += used / 8;
        word = used < 64 ? word >> (used & 56) : 0;
        used %= 8;
    }
}

// How many of the entries lie before the end of the page.
static size_t count_on_page(struct shape shape, uint32_t page, const uint64_t *entries,
                            size_t count) {
    size_t taken = 0;
    for (size_t step = 64; step > 0; step /= 8) {
        while (taken + step <= count &&
               bucket_of(shape, entries[taken + step - 1]) / PAGE_BUCKETS == page) {
            taken += step;
        }
    }
    return taken;
}

char *sorted_run_encode(struct part *run, const uint64_t *entries, size_t count) {
    assert(count > 0 && count <= MAX_RUN_COUNT);
    uint32_t removal_count = 0;
    for (size_t i = 0; i < count; i++) {
        removal_count += entries[i] & REMOVAL;
    }
    run->count = (uint32_t)count;
    run->removal_count = removal_count;
    run->size = sorted_run_size(run);
    run->salt = (uint32_t)(random_id() >> 32);

    struct shape shape = shape_of(run);
    char *bytes = pages_allocate_filled(run->size + PART_PADDING);
    size_t done = 0;
    for (uint32_t number = 0; number < shape.page_count; number++) {
        char *start = bytes + page_offset(shape, number, done);
        size_t taken = count_on_page(shape, number, entries + done, count - done);
        put_buckets(shape, entries + done, taken, start + CHECK_SIZE);
        put_low_bits(shape, entries + done, taken, start + CHECK_SIZE);
        done += taken;
        store_u32(bytes + (number + 1) * DIRECTORY_ITEM_SIZE, (uint32_t)done);
    }
    assert(done == count);
    for (uint32_t number = 0; number < shape.page_count; number++) {
        struct page page = page_in(shape, number, bytes);
        memcpy(bytes + page.offset, &(uint16_t){check_of(run, &page)}, CHECK_SIZE);
    }
    run->checksum = part_checksum(run, bytes);
    return bytes;
}

bool sorted_run_is_sound(const struct part *run, const char *bytes) {
    const char *last = bytes + shape_of(run).page_count * DIRECTORY_ITEM_SIZE;
    bool is_sound = load_u32(bytes) == 0 && load_u32(last) == run->count;
    for (const char *item = bytes; item < last; item += DIRECTORY_ITEM_SIZE) {
        is_sound &= load_u32(item) <= load_u32(item + DIRECTORY_ITEM_SIZE);
    }
    return is_sound;
}

// Merging

// It writes ahead of the newer entries, and never catches up with them.
struct merger {
    uint64_t *next;
    const uint64_t *newer;
    const uint64_t *newer_end;
};

static struct merger begin_merge(struct merged *merged, size_t older_count) {
    const uint64_t *newer = merged->entries;
    merged->entries -= older_count;
    return (struct merger){merged->entries, newer, newer + merged->count};
}

ALWAYS_INLINE void take_older(struct merger *merger, uint64_t entry) {
    uint64_t last = ~entry;
    while (merger->newer < merger->newer_end && *merger->newer <= (entry | REMOVAL)) {
        last = *merger->next++ = *merger->newer++;
    }
    *merger->next = entry;
    merger->next += (last ^ entry) > REMOVAL;
}

static void end_merge(struct merged *merged, const struct merger *merger) {
    size_t rest = (size_t)(merger->newer_end - merger->newer);
    memmove(merger->next, merger->newer, rest * sizeof *merger->next);
    merged->count = (size_t)(merger->next - merged->entries) + rest;
}

void merge_entries(struct merged *merged, const uint64_t *older, size_t count) {
    struct merger merger = begin_merge(merged, count);
    for (size_t i = 0; i < count; i++) {
        take_older(&merger, older[i]);
    }
    end_merge(merged, &merger);
}

bool merge_run(struct merged *merged, const struct part *run, const char *bytes) {
    struct shape shape = shape_of(run);
    struct merger merger = begin_merge(merged, run->count);
    uint64_t least_key = 0;
    bool is_in_order = true;
    for (uint32_t number = 0; number < shape.page_count; number++) {
        struct page page = page_in(shape, number, bytes);
        const char *bits = page.bytes + CHECK_SIZE;
        for (size_t index = 0, start = 0; index < page.count; start += 64) {
            if (start >= PAGE_BUCKETS + page.count) {
                return false;
            }
            for (uint64_t ones = load_u64(bits + start / 8); ones && index < page.count;
                 ones &= ones - 1, index++) {
                uint64_t bucket = start + (size_t)__builtin_ctzll(ones) - index - 1;
                uint64_t low = load_entry(shape, bits, page.count, index);
                uint64_t key = ((uint64_t)number * PAGE_BUCKETS + bucket) << shape.low_bits |
                               low >> shape.flag_bits;
                is_in_order &= (bucket < PAGE_BUCKETS) & (key >= least_key);
                least_key = key + 1;
                take_older(&merger,
                           shape.first | key << shape.unused_bits | (low & shape.flag_bits));
            }
        }
    }
    end_merge(merged, &merger);
    return is_in_order;
}

size_t entries_below(const uint64_t *entries, size_t count, uint64_t key) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (entries[middle] < key) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

// Probing

// The place of the set bit that has `rank` others below it.
typedef unsigned bit_selector(uint64_t word, unsigned rank);

ALWAYS_INLINE unsigned select_by_halves(uint64_t word, unsigned rank) {
    unsigned place = 0;
    for (unsigned width = 32; width > 0; width /= 2) {
        unsigned below = (unsigned)__builtin_popcountll(word >> place << (64 - width));
        place += rank >= below ? width : 0;
        rank -= rank >= below ? below : 0;
    }
    return place;
}

// The bit after the bucket's 0. That is nearly always in the first four words, which are searched
// without a branch, since none could be predicted.
ALWAYS_INLINE size_t find_bucket(const char *bits, size_t count, unsigned bucket,
                                 bit_selector *select) {
    size_t word = 0;
    unsigned rank = bucket;
    unsigned zero_count = 0;
#pragma GCC unroll 3
    for (size_t i = 0; i < 3; i++) {
        unsigned zeros = (unsigned)__builtin_popcountll(~load_u64(bits + 8 * i));
        zero_count += zeros;
        word += bucket >= zero_count;
        rank -= zeros & -(unsigned)(bucket >= zero_count);
    }
    for (; 64 * word < PAGE_BUCKETS + count; word++) {
        uint64_t zeros = ~load_u64(bits + 8 * word);
        if (rank < (unsigned)__builtin_popcountll(zeros)) {
            return 64 * word + select(zeros, rank) + 1;
        }
        rank -= (unsigned)__builtin_popcountll(zeros);
    }
    return PAGE_BUCKETS + count;
}

// A probe on its way through a page.
struct search {
    const char *bits;
    struct probe *probe;
    uint32_t count;
    uint32_t bit;   // that stands for its bucket's first entry, if that has any
    uint32_t index; // of that entry
};

// Whether the bucket has entries.
ALWAYS_INLINE bool enter_bucket(struct shape shape, struct search *search, bit_selector *select) {
    unsigned bucket = bucket_of(shape, search->probe->fingerprint) % PAGE_BUCKETS;
    search->bit = (uint32_t)find_bucket(search->bits, search->count, bucket, select);
    search->index = MIN(search->bit - bucket - 1, search->count);
    return load_bits(search->bits, search->bit) & 1;
}

// Few buckets have more than two entries, so two are compared whether they are there or not.
ALWAYS_INLINE void compare_entries(struct shape shape, const struct search *search,
                                   enum presence if_seen) {
    size_t index = search->index;
    uint64_t wanted = low_bits_of(shape, search->probe->fingerprint);
    uint64_t presence = URL_ABSENT;
    uint64_t goes_on = 1;
    for (size_t bit = search->bit; goes_on; bit += 2) {
        uint64_t ones = load_bits(search->bits, bit);
#pragma GCC unroll 2
        for (int i = 0; i < 2; i++, ones >>= 1, index++) {
            uint64_t entry = load_entry(shape, search->bits, search->count, index);
            goes_on &= ones & (index < search->count);
            presence |= (entry & shape.flag_bits ? URL_FORGOTTEN : if_seen) &
                        -(goes_on & (entry >> shape.flag_bits == wanted));
        }
        goes_on &= ones;
    }
    probe_answer(search->probe, (unsigned)presence);
}

ALWAYS_INLINE uint32_t page_of(struct shape shape, uint64_t fingerprint) {
    return (uint32_t)(bucket_of(shape, fingerprint) / PAGE_BUCKETS);
}

// Each stage is done for a whole round, and fetches ahead what the next will need. Half of all
// buckets are empty, and need no more.
ALWAYS_INLINE void probe_round(struct shape shape, const char *bytes, struct probe *probes,
                               size_t count, enum presence if_seen, bit_selector *select) {
    struct search searches[ROUND_SIZE];
    for (size_t i = 0; i < count; i++) {
        struct page page = page_in(shape, page_of(shape, probes[i].fingerprint), bytes);
        __builtin_prefetch(page.bytes);
        __builtin_prefetch(page.bytes + 32);
        searches[i] = (struct search){page.bytes + CHECK_SIZE, &probes[i], .count = page.count};
    }
    uint64_t entered = 0; // a bit for each
    for (size_t i = 0; i < count; i++) {
        struct search *search = &searches[i];
        uint64_t has_entries = enter_bucket(shape, search, select);
        size_t bit = PAGE_BUCKETS + search->count + search->index * shape.entry_bits;
        __builtin_prefetch(search->bits + ((bit / 8 + 4) & -has_entries));
        entered |= has_entries << i;
    }
    for (; entered; entered &= entered - 1) {
        compare_entries(shape, &searches[__builtin_ctzll(entered)], if_seen);
    }
}

ALWAYS_INLINE void probe_all(struct shape shape, const char *bytes, struct probe *probes,
                             size_t count, enum presence if_seen, bit_selector *select) {
    for (size_t first = 0; first < count; first += ROUND_SIZE) {
        probe_round(shape, bytes, probes + first, MIN(count - first, ROUND_SIZE), if_seen, select);
    }
}

static bool may_use_extensions = true;

void sorted_run_use_extensions(bool allowed) {
    may_use_extensions = allowed;
}

#ifdef __x86_64__
#include <immintrin.h>

#define EXTENDED __attribute__((target("bmi,bmi2,popcnt")))

EXTENDED ALWAYS_INLINE unsigned select_by_deposit(uint64_t word, unsigned rank) {
    return (unsigned)__builtin_ctzll(_pdep_u64((uint64_t)1 << rank, word));
}

EXTENDED static void probe_extended(const struct part *run, const char *bytes, struct probe *probes,
                                    size_t count, enum presence if_seen) {
    probe_all(shape_of(run), bytes, probes, count, if_seen, select_by_deposit);
}
#endif

void sorted_run_probe(const struct part *run, const char *bytes, struct probe *probes, size_t count,
                      enum presence if_seen) {
#ifdef __x86_64__
    if (may_use_extensions && __builtin_cpu_supports("bmi2")) {
        probe_extended(run, bytes, probes, count, if_seen);
        return;
    }
#endif
    probe_all(shape_of(run), bytes, probes, count, if_seen, select_by_halves);
}

uint32_t sorted_run_directory_size(const struct part *run) {
    return (uint32_t)page_offset(shape_of(run), 0, 0);
}

uint32_t sorted_run_page_of(const struct part *run, uint64_t fingerprint) {
    return page_of(shape_of(run), fingerprint);
}

bool page_locate(const struct part *run, uint32_t number, const char *items, struct page *page) {
    uint32_t end = load_u32(items + DIRECTORY_ITEM_SIZE);
    *page = page_at(shape_of(run), number, items);
    return load_u32(items) <= end && end <= run->count;
}

bool page_is_intact(const struct part *run, const struct page *page) {
    return memcmp(page->bytes, &(uint16_t){check_of(run, page)}, CHECK_SIZE) == 0;
}

void page_probe(const struct part *run, const struct page *page, struct probe *probe,
                enum presence if_seen) {
    struct search search = {page->bytes + CHECK_SIZE, probe, .count = page->count};
    enter_bucket(shape_of(run), &search, select_by_halves);
    compare_entries(shape_of(run), &search, if_seen);
}
