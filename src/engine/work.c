#include "engine/work.h"

#include "engine/scheme.h"

#define PLAIN_LINE_SIZE                                                                            \
    (sizeof(struct digest) + sizeof(claim_handle) + sizeof(uint32_t) + sizeof(uint8_t))

size_t work_line_size(const struct settings *settings) {
    return PLAIN_LINE_SIZE + detail_size_of(settings);
}

// The arrays lie in one block, the most strictly aligned first.
struct work work_new(const struct settings *settings, uint32_t capacity) {
    struct work work = {.detail_size = detail_size_of(settings), .capacity = capacity};
    work.digests = pages_allocate(capacity * work_line_size(settings));
    work.claims = (claim_handle *)(work.digests + capacity);
    work.absent_since = work.claims + capacity;
    work.details = (char *)(work.absent_since + capacity);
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
    work->absent_since[line] = 0;
    work->digests[line] = scheme_of(settings)->digest(settings, key, work_detail(work, line));
}

uint32_t work_count_verdicts(const struct work *work, enum verdict verdict) {
    // Many at a time, since every line passes through here several times.
    uint32_t count = 0;
    uint32_t line = 0;
    for (; line + SIMD_WIDTH <= work->count; line += SIMD_WIDTH) {
        simd_bytes verdicts = simd_load((char *)work->verdicts + line);
        count += (uint32_t)__builtin_popcount(simd_mask(verdicts == (unsigned char)verdict));
    }
    for (; line < work->count; line++) {
        count += work->verdicts[line] == verdict;
    }
    return count;
}
