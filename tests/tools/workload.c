// Makes URL lists from a seed, and checks what a deduplicator made of them.
//
//   workload mixed SEED LINES       half of the lines repeat one from the whole past
//   workload distinct SEED LINES
//   workload check SEED DISTINCT    reads lines; prints how many are lost, repeated, alien,
//   unordered
#include "base/file.h"
#include "base/memory.h"
#include "base/span.h"
#include "tools/urls.h"

#include <bsd/err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLOCK_SIZE (64 * KIB)

static void generate(uint64_t seed, uint64_t line_count, bool has_repeats) {
    static char block[BLOCK_SIZE];
    char *end = block;
    uint64_t state = seed;
    uint64_t distinct_count = 0;
    // In a pipe of the usual size, it would wait for its reader after each block.
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, (int)MIB);
    for (uint64_t line = 0; line < line_count; line++) {
        // Exactly half are new, and chance decides where they stand.
        uint64_t new_to_come = (line_count + 1) / 2 - distinct_count;
        bool is_new =
            !has_repeats || line == 0 || seeded_below(&state, line_count - line) < new_to_come;
        end = put_url(end, seed, is_new ? distinct_count++ : seeded_below(&state, distinct_count));
        if (end + URL_MAX_SIZE > block + BLOCK_SIZE || line + 1 == line_count) {
            if (!write_all(STDOUT_FILENO, block, (size_t)(end - block))) {
                err(2, "write");
            }
            end = block;
        }
    }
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
        if (!identify_url(line, seed, &id) || id >= distinct_count) {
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
