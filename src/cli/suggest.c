#include "cli/suggest.h"

#include "key/text.h"

#include <sys/param.h>

#define LONGEST_WORD 24

struct suggestion {
    struct span typed;
    const char *best; // NULL while none is close
    size_t distance;
};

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

static void consider(struct suggestion *suggestion, const char *word) {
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

const char *suggest_option(struct span typed) {
    struct suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < option_spec_count; i++) {
        consider(&suggestion, option_specs[i].name);
    }
    return suggestion.best;
}

// Takes the text up to the next separator, and that separator.
static struct span take_item(const char **list, char separator) {
    struct span item = span_between(*list, strchrnul(*list, separator));
    *list += item.size + ((*list)[item.size] != 0);
    return item;
}

static const char *command_for_synonym(struct span typed) {
    static const char *const synonyms[][2] = {
        {"filter", "dedup dedupe deduplicate uniq unique run"},
        {"contains", "check query has exists exist mexists test lookup find search get seen member "
                     "ismember iscontains match ask verify peek diff"},
        {"explain", "why"},
        {"insert", "add madd put set append push mark remember store update"},
        {"merge", "union join combine"},
        {"forget", "remove rm delete del unset erase discard"},
        {"create", "init new make reserve"},
        {"info", "stats stat status show count card size describe inspect"},
        {"list", "ls keys"},
        {"drop", "clear reset flush destroy purge wipe truncate"},
        {"export", "dump save backup copy"},
        {"import", "load restore"},
        {"--coprocess", "coprocess serve"},
        {"--version", "version"},
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        bool is_match = equal_ignoring_case(typed, span_of(synonyms[i][0]));
        for (const char *rest = synonyms[i][1]; *rest && !is_match;) {
            is_match = equal_ignoring_case(typed, take_item(&rest, ' '));
        }
        if (is_match) {
            return synonyms[i][0];
        }
    }
    return NULL;
}

static bool looks_like_file_or_url(const char *word) {
    return strpbrk(word, "./:0123456789");
}

bool check_not_meant_as_command(const char *word, struct error *error) {
    struct suggestion suggestion = {.typed = span_of(word)};
    for (enum verb verb = 0; verb < VERB_COUNT && !looks_like_file_or_url(word); verb++) {
        consider(&suggestion, verb_specs[verb].name);
    }
    const char *meant = command_for_synonym(suggestion.typed);
    meant = meant ? meant : suggestion.best;
    if (meant && strcmp(meant, "merge") == 0) {
        return fail(error,
                    "filters cannot be merged; see \"Two filters as one\" in bfdedup-guide(7)");
    }
    return !meant ||
           fail(error, "'%s' is neither a command nor a file; did you mean '%s'?", word, meant);
}

static bool resembles(struct span item, const char *value, bool allows_typos) {
    struct suggestion suggestion = {.typed = item};
    consider(&suggestion, value);
    return equal_ignoring_case(item, span_of(value)) || (allows_typos && suggestion.best);
}

static bool resembles_value(const struct option_spec *option, struct span item, bool allows_typos) {
    if (strcmp(option->name, "sitemap") == 0) {
        return resembles(item, "lastmod", allows_typos) || resembles(item, "id", false) ||
               resembles(item, "enclosure", allows_typos);
    }
    for (size_t i = 0; normal_rule_name(i); i++) {
        if (resembles(item, normal_rule_name(i), allows_typos)) {
            return true;
        }
    }
    return false;
}

bool is_meant_as_value(const struct option_spec *option, bool has_value, const char *word,
                       enum verb verb) {
    if (!option->value || option_needs_value(option) || looks_like_file_or_url(word)) {
        return false;
    }
    bool takes_any_word = is_stream_verb(verb) && verb != VERB_FILTER;
    if (has_value && takes_any_word) {
        return false;
    }
    bool is_meant = word[0] == '=';
    while (*word && !is_meant) {
        is_meant =
            resembles_value(option, trim(take_item(&word, ',')), !takes_any_word && !has_value);
    }
    return is_meant;
}
