#include "cli/suggest.h"

#include <sys/param.h>

#define LONGEST_WORD 24

// Insertions, deletions, changes, and swaps of neighbours.
static size_t edit_distance(struct span a, struct span b) {
    size_t table[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = MIN(table[i - 1][j], table[i][j - 1]) + 1;
                best = MIN(best, table[i - 1][j - 1] + (a.data[i - 1] != b.data[j - 1]));
            }
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] &&
                a.data[i - 2] == b.data[j - 1]) {
                best = MIN(best, table[i - 2][j - 2] + 1);
            }
            table[i][j] = best;
        }
    }
    return table[a.size][b.size];
}

void suggestion_consider(struct suggestion *suggestion, const char *word) {
    struct span typed = suggestion->typed;
    struct span known = span_of(word);
    if (typed.size > LONGEST_WORD || known.size > LONGEST_WORD) {
        return;
    }
    bool is_prefix = typed.size >= 3 && strncmp(word, typed.data, typed.size) == 0;
    size_t distance = is_prefix ? 1 : edit_distance(typed, known);
    if (distance <= (known.size > 4 ? 2 : 1) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}
