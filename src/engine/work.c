#include "engine/work.h"

#include "base/memory.h"
#include "engine/scheme.h"

#include <assert.h>

#define PLAIN_LINE_SIZE (sizeof(struct digest) + sizeof(claim_handle) + sizeof(uint8_t))

size_t work_line_size(const struct settings *settings) {
    return PLAIN_LINE_SIZE + scheme_of(settings)->detail_size(settings);
}

// The arrays lie in one block, the most strictly aligned first.
struct work work_new(const struct settings *settings, uint32_t capacity) {
    struct work work = {.detail_size = scheme_of(settings)->detail_size(settings),
                        .capacity = capacity};
    work.digests = pages_allocate(capacity * work_line_size(settings));
    work.claims = (claim_handle *)(work.digests + capacity);
    work.details = (char *)(work.claims + capacity);
    work.verdicts = (uint8_t *)work_detail(&work, capacity);
    return work;
}

void work_free(struct work *work) {
    pages_free(work->digests, work->capacity * (PLAIN_LINE_SIZE + work->detail_size));
    *work = (struct work){0};
}

void work_add(struct work *work, const struct settings *settings, struct span key) {
    assert(work->count < work->capacity);
    uint32_t line = work->count++;
    work->digests[line] = scheme_of(settings)->digest(settings, key, work_detail(work, line));
}

uint32_t work_count_verdicts(const struct work *work, enum verdict verdict) {
    // Eight at a time, since every line passes through here several times. All verdicts are small.
    const uint64_t ones = 0x0101010101010101;
    uint32_t other_count = 0;
    uint32_t line = 0;
    for (uint64_t eight; line + sizeof eight <= work->count; line += sizeof eight) {
        memcpy(&eight, work->verdicts + line, sizeof eight);
        uint64_t differences = eight ^ verdict * ones;
        other_count += (uint32_t)(((differences | differences >> 1) & ones) * ones >> 56);
    }
    for (; line < work->count; line++) {
        other_count += work->verdicts[line] != verdict;
    }
    return work->count - other_count;
}
