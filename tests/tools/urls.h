// Generated URLs, each made from a seed and an id.
#pragma once

#include "tools/seeded.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define URL_MAX_SIZE 128

static inline char *put_decimal(char *end, uint64_t number) {
    for (uint64_t power = 1; power <= number / 10; power *= 10) {
        end++;
    }
    char *digit = end++;
    do {
        *digit-- = (char)('0' + number % 10);
    } while (number /= 10);
    return end;
}

// Writes a line of about 66 bytes and a NUL, and returns where the NUL is. The URL ends in what
// tells it from others, so simplehash can be tested with it too. With printf, making a URL would
// take longer than deduplicating it.
static inline char *put_url(char *end, uint64_t seed, uint64_t id) {
    uint64_t hash = scramble(id + (seed << 40) + 1);
    end = put_decimal(stpcpy(end, "https://www.site"), hash % 50000);
    end = stpcpy(end, ".example/posts/notes-on-crawling") - 9 + (hash >> 20) % 10;
    *end++ = '/';
    end = put_decimal(end, id);
    *end++ = '/';
#pragma GCC unroll 8
    for (int shift = 60; shift >= 32; shift -= 4) {
        *end++ = "0123456789abcdef"[hash >> shift & 15];
    }
    return stpcpy(end, "\n");
}

// False if put_url() does not make this line from this seed.
static inline bool identify_url(const char *line, uint64_t seed, uint64_t *id) {
    const char *slash = strrchr(line, '/');
    slash = slash ? memrchr(line, '/', (size_t)(slash - line)) : NULL;
    *id = slash ? strtoull(slash + 1, NULL, 10) : 0;
    char url[URL_MAX_SIZE];
    put_url(url, seed, *id);
    return strcmp(line, url) == 0;
}
