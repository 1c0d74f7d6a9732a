#include "bloom/policy.h"

#include <math.h>

// In a shard: with more, a run and those like it in other ranges outgrow the processor's cache.
#define MOST_CACHED_ENTRIES 131072

struct policy policy_of(uint32_t shard, const struct range *range, size_t least_limit) {
    char name[2 * sizeof(uint64_t)];
    store_u64(name, range->first);
    store_u64(name + sizeof(uint64_t), (uint64_t)shard << 8 | range->depth);
    uint64_t hash = checksum_of((struct span){name, sizeof name});
    return (struct policy){
        2 + 2 * ldexp((uint32_t)hash, -32),
        (size_t)((double)least_limit * exp2(ldexp((uint32_t)(hash >> 32), -32)))};
}

size_t policy_kept_count(double ratio, const struct part *runs, size_t run_count,
                         size_t new_count) {
    for (; run_count > 0; run_count--) {
        const struct part *run = &runs[run_count - 1];
        bool is_large = ldexp(run->count, run->depth) > MOST_CACHED_ENTRIES;
        if (run->count >= ratio * (is_large ? 2 : 1) * (double)new_count) {
            break;
        }
        new_count += run->count;
    }
    return run_count;
}
