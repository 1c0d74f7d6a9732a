// Makes URL lists from a seed, and checks what a deduplicator made of them.
//
//   workload mixed SEED LINES       half of the lines repeat one from the whole past
//   workload distinct SEED LINES
//   workload check SEED DISTINCT    reads lines; prints how many are lost, repeated, alien,
//   unordered
#include "base/memory.h"
#include "tools/seeded.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define URL_MAX_SIZE 128

// About 66 bytes. It ends in what tells it from others, so simplehash can be tested with it too.
static void format_url(char *url, uint64_t seed, uint64_t id) {
    static const char slug[] = "notes-on-crawling";
    uint64_t hash = scramble(id + (seed << 40) + 1);
    snprintf(url, URL_MAX_SIZE,
             "https://www.site%" PRIu64 ".example/posts/%.*s/%" PRIu64 "/%08" PRIx64 "\n",
             hash % 50000, (int)(8 + (hash >> 20) % 10), slug, id, hash >> 32);
}

static void generate(uint64_t seed, uint64_t line_count, bool has_repeats) {
    uint64_t state = seed;
    uint64_t distinct_count = 0;
    for (uint64_t line = 0; line < line_count; line++) {
        // Exactly half are new, and chance decides where they stand.
        uint64_t wanted = has_repeats ? (line_count + 1) / 2 : line_count;
        bool is_new =
            line == 0 || seeded_below(&state, line_count - line) < wanted - distinct_count;
        char url[URL_MAX_SIZE];
        format_url(url, seed, is_new ? distinct_count++ : seeded_below(&state, distinct_count));
        fputs(url, stdout);
    }
}

static bool identify(const char *line, uint64_t seed, uint64_t *id) {
    const char *slash = strrchr(line, '/');
    slash = slash ? memrchr(line, '/', (size_t)(slash - line)) : NULL;
    *id = slash ? strtoull(slash + 1, NULL, 10) : 0;
    char url[URL_MAX_SIZE];
    format_url(url, seed, *id);
    return strcmp(line, url) == 0;
}

static void check(uint64_t seed, uint64_t distinct_count) {
    bool *is_seen = allocate(distinct_count, sizeof *is_seen);
    uint64_t lost = distinct_count;
    uint64_t repeated = 0;
    uint64_t alien = 0;
    uint64_t unordered = 0;
    uint64_t previous = 0;
    for (char line[URL_MAX_SIZE]; fgets(line, sizeof line, stdin);) {
        uint64_t id;
        if (!identify(line, seed, &id) || id >= distinct_count) {
            alien++;
            continue;
        }
        repeated += is_seen[id];
        lost -= !is_seen[id];
        unordered += id < previous;
        is_seen[id] = true;
        previous = id;
    }
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", lost, repeated, alien, unordered);
    free(is_seen);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: workload mixed|distinct|check SEED COUNT\n", stderr);
        return 2;
    }
    uint64_t seed = strtoull(argv[2], NULL, 10);
    uint64_t count = strtoull(argv[3], NULL, 10);
    if (strcmp(argv[1], "check") == 0) {
        check(seed, count);
    } else {
        generate(seed, count, strcmp(argv[1], "mixed") == 0);
    }
    return fclose(stdout) != 0;
}
