// A sorted run of any shape in which any bytes are changed, as if its checksums were made good.
#include "base/memory.h"
#include "bloom/settings.h"
#include "bloom/sorted_run.h"
#include "tools/seeded.h"

#include <assert.h>
#include <stdlib.h>

#define PREFIX_SIZE 6
#define MOST_ENTRIES 1024

// Its keys rise by steps of up to 2^step_bits.
static size_t make_entries(const struct part *run, const uint8_t *prefix, uint64_t *entries) {
    unsigned free_bits = (unsigned)run->key_bits - run->depth;
    unsigned step_bits = prefix[4] % free_bits;
    uint64_t state = prefix[5];
    size_t count = 0;
    for (uint64_t key = 0;
         count <= (prefix[2] + 256U * prefix[3]) % MOST_ENTRIES && key >> free_bits == 0; count++) {
        entries[count] =
            run->first | key << (64 - run->key_bits) | (prefix[5] & seeded_next(&state) & REMOVAL);
        key += 1 + seeded_below(&state, (uint64_t)1 << step_bits);
    }
    return count;
}

// Each piece has just the memory that it is promised, so that a read past that is caught.
static char *padded_copy(const char *bytes, size_t size) {
    return memcpy(memset(malloc(size + PART_PADDING), 0xff, size + PART_PADDING), bytes, size);
}

static enum presence ask_page(const struct part *run, const char *bytes, uint64_t key) {
    uint32_t number = sorted_run_page_of(run, key);
    struct page page;
    struct probe probe = {key};
    if (page_locate(run, number, bytes + number * DIRECTORY_ITEM_SIZE, &page)) {
        assert(page.offset <= run->size && page.size <= run->size - page.offset);
        char *copy = padded_copy(bytes + page.offset, page.size);
        page.bytes = copy;
        page_is_intact(run, &page);
        page_probe(run, &page, &probe, URL_KNOWN);
        free(copy);
    }
    return probe.presence;
}

// Every way of asking gives one answer; if the entries are decoded from the run, theirs.
static void ask(const struct part *run, const char *bytes, const uint64_t *entries,
                bool are_decoded) {
    bool is_sound = sorted_run_is_sound(run, bytes);
    for (size_t i = 0; i < run->count; i += 1 + run->count / 64) {
        enum presence presence = ask_page(run, bytes, entries[i]);
        assert(!are_decoded || presence == (entries[i] & REMOVAL ? URL_FORGOTTEN : URL_KNOWN));
        for (int is_extended = 0; is_sound && is_extended <= 1; is_extended++) {
            struct probe probe = {entries[i]};
            sorted_run_use_extensions(is_extended);
            sorted_run_probe(run, bytes, &probe, 1, URL_KNOWN);
            assert(!are_decoded || probe.presence == presence);
        }
    }
}

// After the shape come changes: two bytes for a place, a count, and a byte to put there so often.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < PREFIX_SIZE) {
        return 0;
    }
    struct part run = {.key_bits = MIN_KEY_BITS + data[0] % (MAX_KEY_BITS - MIN_KEY_BITS + 1)};
    run.depth = data[1] % (run.key_bits - BUCKET_BITS + 1);
    run.first = key_of(scramble(data[5]), run.depth);
    uint64_t entries[MOST_ENTRIES];
    char *encoded = sorted_run_encode(&run, entries, make_entries(&run, data, entries));
    char *bytes = padded_copy(encoded, run.size);
    for (size_t i = PREFIX_SIZE; i + 4 <= size; i += 4) {
        size_t place = (data[i] + 256U * data[i + 1]) % run.size;
        memset(bytes + place, data[i + 3], MIN(data[i + 2], run.size - place));
    }
    ask(&run, bytes, entries, false);

    uint64_t *room = allocate(run.count, sizeof *room);
    struct merged merged = {room + run.count, 0};
    bool is_decoded = sorted_run_is_sound(&run, bytes) && merge_run(&merged, &run, bytes);
    if (is_decoded) {
        assert(merged.count == run.count);
        ask(&run, bytes, merged.entries, true);
    }
    assert(memcmp(bytes, encoded, run.size) != 0 ||
           (is_decoded && memcmp(merged.entries, entries, run.count * sizeof *entries) == 0));
    free(room);
    free(bytes);
    pages_free(encoded, run.size + PART_PADDING);
    return 0;
}
