#include "bloom/policy.h"

#include <math.h>

struct policy policy_of(uint32_t shard, const struct range *range, size_t least_limit) {
    char name[2 * sizeof(uint64_t)];
    store_u64(name, range->first);
    store_u64(name + sizeof(uint64_t), (uint64_t)shard << 8 | range->depth);
    uint64_t hash = checksum_of((struct span){name, sizeof name});
    return (struct policy){
        4 + 4 * ldexp((uint32_t)hash, -32),
        (size_t)((double)least_limit * exp2(ldexp((uint32_t)(hash >> 32), -32)))};
}

size_t policy_kept_count(double ratio, const struct part *runs, size_t run_count,
                         size_t new_count) {
    while (run_count > 0 && runs[run_count - 1].count < ratio * (double)new_count) {
        new_count += runs[--run_count].count;
    }
    return run_count;
}
