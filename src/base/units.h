// Counts, durations and sizes as people write them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct quantity {
    char text[32];
};

// "1000", "5.1M", "1e9". The suffixes k, M, G (or B) and T are powers of 1000.
bool count_parse(const char *text, uint64_t *count);

// "90s", "1.5h", "7d", "1h30m"; also ms and w. A bare number is seconds.
bool duration_parse(const char *text, int64_t *duration);

struct quantity duration_text(int64_t duration);
struct quantity size_text(uint64_t bytes);
