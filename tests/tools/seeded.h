// Random numbers that are the same in every run.
#pragma once

#include <stdint.h>

static inline uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 33) * 0xff51afd7ed558ccd;
    value = (value ^ value >> 33) * 0xc4ceb9fe1a85ec53;
    return value ^ value >> 33;
}

static inline uint64_t seeded_next(uint64_t *state) {
    return scramble(*state += 0x9e3779b97f4a7c15);
}

static inline uint64_t seeded_below(uint64_t *state, uint64_t bound) {
    return seeded_next(state) % bound;
}
