// From the command line and the environment to options that make sense together. getopt_long()
// finds each option, and its row of the table takes the value. Then the line is checked as a whole.
#include "cli/options.h"

#include "key/text.h"

#include <fnmatch.h>
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_REDIS "127.0.0.1:6379"
#define DEFAULT_KEY "bfdedup"
#define DEFAULT_TIMEOUT (30 * SECOND)

// What getopt_long() returns, besides letters.
enum {
    FOUND_END = -1,
    FOUND_LONG_OPTION = 0,
    FOUND_OPERAND = 1,
    FOUND_NO_VALUE = ':',
    FOUND_UNKNOWN = '?',
};

struct parser {
    struct options *options;
    // For each row of option_specs: its last value, "" if it came with none, NULL if not given.
    const char *values[MAX_OPTION_SPECS];
    bool is_replaced[MAX_OPTION_SPECS]; // it was given again, with another value
    const struct option_spec *previous; // the option just before this argument, or NULL
    bool has_verb;
    size_t early_operand_count; // before "--"
};

// VERB_COUNT if no command has this name.
static enum verb verb_named(const char *name) {
    enum verb verb = 0;
    while (verb < VERB_COUNT && strcmp(name, verb_specs[verb].name) != 0) {
        verb++;
    }
    return verb;
}

// NULL if no option has exactly this long name.
static const struct option_spec *option_named(struct span name) {
    for (size_t i = 0; i < option_spec_count; i++) {
        if (span_equal(name, span_of(option_specs[i].name))) {
            return &option_specs[i];
        }
    }
    return NULL;
}

static bool is_given(const struct parser *parser, const char *name) {
    return parser->values[option_named(span_of(name)) - option_specs];
}

// Checking the line as a whole

// Refuses an option that does not go with the command, and warns of one that has no effect. No
// message shows a value, since an address can hold a password.
static bool check_option(const struct parser *parser, size_t index, struct error *error) {
    const struct option_spec *spec = &option_specs[index];
    struct options *options = parser->options;
    struct buffer *warnings = &options->warnings;
    const char *verb = verb_specs[options->verb].name;
    if (!(spec->verbs & (1U << options->verb))) {
        return fail(error, "--%s does not go with %s", spec->name, verb);
    }
    if (spec->needs && !is_given(parser, spec->needs)) {
        return fail(error, "--%s needs --%s", spec->name, spec->needs);
    }
    if ((spec->traits & OPTION_REDIS_ONLY) && !options->redis) {
        buffer_printf(warnings, "--%s is for Redis; a local filter ignores it\n", spec->name);
    } else if (spec->ignored_by & (1U << options->verb)) {
        buffer_printf(warnings, "%s ignores --%s\n", verb, spec->name);
    } else if (parser->is_replaced[index]) {
        buffer_printf(warnings, "--%s is given more than once; only the last counts\n", spec->name);
    }
    return true;
}

static bool check_conflicts(const struct parser *parser, struct error *error) {
    static const struct {
        const char *option;
        const char *others[20];
        const char *complaint;
    } conflicts[] = {
        {"redis", {"local", "temp"}, "name two stores; give one"},
        {"local", {"temp"}, "name two stores; give one"},
        {"temp", {"no-create"}, "do not go together: a scratch filter is always new"},
        {"exec", {"dry-run", "invert", "only-url"}, "do not go together"},
        {"pipe", {"dry-run", "invert"}, "do not go together"},
        {"coprocess",
         {"exec", "pipe", "max-count", "dry-run", "invert", "input", "json", "column", "field",
          "sitemap", "delimiter", "rejects", "only-url", "sites", "skip-sites", "part"},
         "do not go together"},
    };
    for (size_t i = 0; i < COUNT_OF(conflicts); i++) {
        for (const char *const *other = conflicts[i].others; *other; other++) {
            if (is_given(parser, conflicts[i].option) && is_given(parser, *other)) {
                return fail(error, "--%s and --%s %s", conflicts[i].option, *other,
                            conflicts[i].complaint);
            }
        }
    }
    return true;
}

static bool choose_store(struct options *options, struct error *error) {
    options->has_store_flag = options->redis || options->local || options->run.is_temporary;
    if (!options->has_store_flag) {
        options->redis = environment_value("BFDEDUP_REDIS");
        options->local = environment_value("BFDEDUP_LOCAL");
        options->redis = options->redis || options->local ? options->redis : DEFAULT_REDIS;
    }
    if (options->redis && options->local) {
        return fail(error, "BFDEDUP_REDIS and BFDEDUP_LOCAL are both set; "
                           "unset one, or choose with --redis or --local");
    }
    if (options->verb == VERB_DROP && options->key && options->local && !options->has_store_flag) {
        return fail(error, "--key names a filter in Redis, but BFDEDUP_LOCAL names a file; "
                           "choose what to drop with --redis or --local");
    }
    // Beside BFDEDUP_REDIS, the key is part of a choice that --local overrides on purpose.
    if (options->local && environment_value("BFDEDUP_KEY") && !environment_value("BFDEDUP_REDIS")) {
        buffer_printf(&options->warnings, "BFDEDUP_KEY is for Redis; a local filter ignores it\n");
    }
    options->key = options->key ? options->key : environment_value("BFDEDUP_KEY");
    options->key = options->key ? options->key : DEFAULT_KEY;
    return true;
}

static bool choose_memory(const struct parser *parser, struct error *error) {
    const char *value = is_given(parser, "memory") ? NULL : environment_value("BFDEDUP_MEMORY");
    struct error cause;
    return !value ||
           option_named(span_of("memory"))->take(&parser->options->run.memory, value, &cause) ||
           fail(error, "BFDEDUP_MEMORY: %s", cause.message);
}

// Fills in what follows from the command, and from the mere presence of options.
static void plan_run(const struct parser *parser) {
    struct options *options = parser->options;
    struct run_options *run = &options->run;
    bool is_inverted = is_given(parser, "invert");
    run->task = options->repairs ? TASK_FORGET : verb_specs[options->verb].task;
    run->destination = verb_specs[options->verb].destination;
    run->selected = (options->verb == VERB_CONTAINS) != is_inverted ? VERDICT_SEEN : VERDICT_NEW;
    // An inverted filter prints no new line, so it may remember none.
    if (run->task == TASK_CLAIM && (is_inverted || is_given(parser, "dry-run"))) {
        run->task = TASK_PREVIEW;
    } else if (run->command) {
        run->destination = is_given(parser, "exec") ? TO_EXEC : TO_PIPE;
    } else if (is_given(parser, "coprocess")) {
        run->destination = TO_COPROCESS;
    } else if (options->verb == VERB_CONTAINS && options->is_quiet) {
        run->destination = TO_NOWHERE;
    }
    run->input.text = is_given(parser, "only-url") ? TEXT_URL : TEXT_WHOLE;
    run->input.text = options->verb == VERB_EXPLAIN ? TEXT_NORMAL_FORM : run->input.text;
    if (!is_given(parser, "stats") &&
        (options->verb == VERB_CONTAINS || options->verb == VERB_EXPLAIN)) {
        options->stats = STATS_NONE;
    }
    options->requested.has_scheme = is_given(parser, "scheme");
    options->requested.has_window = is_given(parser, "window");
    options->requested.has_normal_form = is_given(parser, "normalize");
}

static bool is_redis_url(const char *word) {
    return strstr(word, "://") &&
           (span_starts_with(span_of(word), "redis") || span_starts_with(span_of(word), "valkey"));
}

// A pipe or a device counts. A folder does not: "/" is a URL's path too.
static bool is_file(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && !S_ISDIR(file.st_mode);
}

// For a command that does not read lines.
static bool place_copy_paths(struct options *options, const char *const *operands, size_t count,
                             struct error *error) {
    const char *verb = verb_specs[options->verb].name;
    switch (options->verb) {
    case VERB_EXPORT:
    case VERB_IMPORT:
        options->copy_path = count == 1 ? operands[0] : NULL;
        return count == 1 || fail(error, "%s takes the name of one file, or -", verb);
    case VERB_MERGE:
        options->merged_paths = operands;
        options->merged_count = count;
        return count > 0 || fail(error, "merge takes the names of exports or local filters, or -");
    default:
        return count == 0 ||
               fail(error, "%s takes no arguments; a filter is named with --key or --local%s", verb,
                    options->verb == VERB_CHECK ? ", and 'contains' asks about URLs" : "");
    }
}

// For a command that takes URLs. A file's name must not pass for one, nor the reverse.
static bool choose_urls_or_files(const struct parser *parser, const char *const *operands,
                                 size_t count, bool *are_files, struct error *error) {
    bool has_input = is_given(parser, "input");
    *are_files = has_input ||
                 (count == 1 && parser->early_operand_count == 1 && strcmp(operands[0], "-") == 0);
    for (size_t i = 0; i < count; i++) {
        bool is_url = i >= parser->early_operand_count || strstr(operands[i], "://");
        if (is_url && has_input) {
            return fail(error, "give URLs as arguments or with --input, not both");
        }
        if (!is_url && !*are_files && is_file(operands[i])) {
            return fail(
                error,
                "'%s' is a file: put -i before it to read it, or -- to take its name for a URL",
                operands[i]);
        }
    }
    return true;
}

// Gives the words that are no options their part: files, URLs, or the files of a copy.
static bool place_operands(const struct parser *parser, struct error *error) {
    struct options *options = parser->options;
    struct reader_options *input = &options->run.input;
    const char *const *operands = (const char *const *)options->operands.data;
    size_t count = options->operands.size / sizeof *operands;
    if (!is_stream_verb(options->verb)) {
        return place_copy_paths(options, operands, count, error);
    }
    if (options->run.destination == TO_COPROCESS && count > 0) {
        return fail(error, "--coprocess reads requests from standard input, and takes no files");
    }
    bool are_files = options->verb == VERB_FILTER;
    if (!are_files && !choose_urls_or_files(parser, operands, count, &are_files, error)) {
        return false;
    }
    for (size_t i = 0; are_files && i < count; i++) {
        if (is_redis_url(operands[i])) {
            return fail(error, "a Redis address goes after --redis");
        }
        buffer_append(&options->inputs, &operands[i], sizeof *operands);
    }
    input->literals = are_files ? NULL : operands;
    input->literal_count = are_files ? 0 : count;
    input->paths = (const char *const *)options->inputs.data;
    input->path_count = options->inputs.size / sizeof *operands;
    return key_options_check(&input->key, error);
}

static bool matches(const char *pattern, const char *word) {
    return fnmatch(pattern, word, 0) == 0;
}

// Whether the script uses one of these of the shell's parameters, where the shell expands it.
static bool uses_parameter(const char *script, const char *names) {
    uint64_t quoted = 0; // a bit for each open parenthesis; the lowest is set within "..."
    for (const char *at = script; *at; at++) {
        if (*at == '\\' && at[1]) {
            at++;
        } else if (*at == '\'' && !(quoted & 1) && strchr(at + 1, '\'')) {
            at = strchr(at + 1, '\'');
        } else if (*at == '#' && !(quoted & 1) && (at == script || strchr(" \t\n", at[-1]))) {
            at += strcspn(at + 1, "\n");
        } else if (*at == '"') {
            quoted ^= 1;
        } else if (*at == '(' && (!(quoted & 1) || at[-1] == '$')) {
            quoted <<= 1;
        } else if (*at == ')' && !(quoted & 1)) {
            quoted >>= 1;
        } else if (*at == '$' && strspn(at + (at[1] == '{' ? 2 : 1), names) > 0) {
            return true;
        }
    }
    return false;
}

// Other programs have options such as --jobs too, but not these.
static bool names_site_option(const char *word) {
    return matches("--site-delay*", word) || matches("--site-jobs*", word) ||
           matches("--skip-sites*", word);
}

// A command that misses its URL can succeed for every line, and then all would be remembered.
static bool check_command_gets_url(char *const *command, struct error *error) {
    static const char advice[] = "a script gets the URL with: --exec sh -c 'get \"$1\"' sh";
    bool is_for_shell = false;
    bool is_for_bfdedup = false;
    for (char *const *word = command + 1; *word; word++) {
        is_for_shell |= matches("*sh", word[-1]);
        is_for_bfdedup |= matches("*bfdedup", word[-1]);
        if (!is_for_bfdedup && names_site_option(*word)) {
            return fail(error, "%s would go to the command; put it before --exec", *word);
        }
        if (matches("*{}*", *word) && !matches("{}", *word) && !uses_parameter(*word, "01@*")) {
            return fail(error, "{} is replaced only as a whole argument; %s", advice);
        }
        if ((matches("*{[./]}*", *word) || matches("*{/[./]}*", *word)) &&
            !uses_parameter(*word, "01@*")) {
            return fail(error, "only {} is replaced, not {.} or {/}; %s", advice);
        }
        if (matches("{}", word[-1]) && matches("[;+]", *word) && !word[1]) {
            return fail(error, "the command needs no '%s' at its end, as find's does", *word);
        }
        // The first word after a script is its $0.
        bool is_last = !word[1] || (matches("{}", word[1]) && !word[2]);
        bool wants_more = uses_parameter(*word, uses_parameter(*word, "0") ? "1" : "1@*");
        bool is_script = is_for_shell && matches("-*c", word[-1]);
        if (is_script && is_last && wants_more) {
            return fail(error, "$1 is empty without a word after the script; %s", advice);
        }
        if (is_script && word[1] && word[2] && matches("-?*", word[2]) &&
            uses_parameter(*word, "1") && !uses_parameter(*word, "23456789@*#") &&
            !strstr(*word, "shift")) {
            return fail(error,
                        "$1 would be an option, and not the URL; bfdedup's go before --exec");
        }
    }
    return true;
}

// Refuses what does not go together, and fills in what the environment and the operands say.
static bool resolve(const struct parser *parser, struct error *error) {
    struct options *options = parser->options;
    if (!check_conflicts(parser, error) || !choose_store(options, error)) {
        return false;
    }
    for (size_t i = 0; i < option_spec_count; i++) {
        if (parser->values[i] && !check_option(parser, i, error)) {
            return false;
        }
    }
    plan_run(parser);
    return choose_memory(parser, error) && place_operands(parser, error) &&
           (options->run.destination != TO_EXEC ||
            check_command_gets_url(options->run.command, error));
}

// Finding what a mistaken word was meant to be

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
    if (distance <= MIN((known.size - 1) / 2, 2) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}

static const char *command_for_synonym(struct span typed) {
    static const char *const synonyms[][2] = {
        {"filter", "dedup dedupe deduplicate uniq unique run"},
        {"contains", "query has exists exist mexists test lookup find search get seen member "
                     "ismember iscontains match ask peek diff"},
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
        {"check", "verify fsck repair"},
        {"--coprocess", "coprocess serve"},
        {"--version", "version"},
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        struct span word = span_of(synonyms[i][0]);
        struct span others = span_of(synonyms[i][1]);
        do {
            if (equal_ignoring_case(typed, word)) {
                return synonyms[i][0];
            }
        } while (next_item(&others, ' ', &word));
    }
    return NULL;
}

static bool looks_like_file_or_url(const char *word) {
    return strpbrk(word, "./:0123456789");
}

// Fails for a misspelt command, or another program's word for one, and names the right one.
static bool check_not_meant_as_command(const char *word, struct error *error) {
    struct suggestion suggestion = {.typed = span_of(word)};
    for (enum verb verb = 0; verb < VERB_COUNT && !looks_like_file_or_url(word); verb++) {
        consider(&suggestion, verb_specs[verb].name);
    }
    const char *meant = command_for_synonym(suggestion.typed);
    meant = meant ? meant : suggestion.best;
    return !meant ||
           fail(error, "'%s' is neither a command nor a file; did you mean '%s'?", word, meant);
}

static bool resembles_value(const struct option_spec *option, struct span item, bool allows_typos) {
    static const char *const choices[] = {"lastmod", "id", "enclosure", NULL};
    struct suggestion suggestion = {.typed = item};
    const char *value;
    for (size_t i = 0; (value = option->source ? choices[i] : normal_rule_name(i)); i++) {
        if (equal_ignoring_case(item, span_of(value))) {
            return true;
        }
        consider(&suggestion, value);
    }
    return allows_typos && suggestion.best;
}

// Whether the word, which follows the option, looks like the value that it takes only after "=".
static bool is_meant_as_value(const struct option_spec *option, bool has_value, const char *word,
                              enum verb verb) {
    if (!option->value || option_needs_value(option) || looks_like_file_or_url(word)) {
        return false;
    }
    bool takes_any_word = is_stream_verb(verb) && verb != VERB_FILTER;
    if (has_value && takes_any_word) {
        return false;
    }
    bool is_meant = word[0] == '=';
    for (struct span list = span_of(word), item; !is_meant && next_item(&list, ',', &item);) {
        is_meant = resembles_value(option, trim(item), !takes_any_word && !has_value);
    }
    return is_meant;
}

// Taking each argument

static void build_getopt_tables(char *letters, struct option *names) {
    // "-" gives operands in their place, whatever POSIXLY_CORRECT says; ":" is FOUND_NO_VALUE.
    letters = stpcpy(letters, "-:");
    for (size_t i = 0; i < option_spec_count; i++) {
        const struct option_spec *spec = &option_specs[i];
        // A switch is "optional" too, so that apply() can name it when it is given a value.
        int has_value = option_needs_value(spec) ? required_argument : optional_argument;
        names[i] = (struct option){spec->name, has_value, NULL, FOUND_LONG_OPTION};
        if (spec->letter) {
            *letters++ = spec->letter;
            letters = stpcpy(letters, spec->value ? ":" : "");
        }
    }
}

// Only the name is shown: what follows it can hold a password. An abbreviation, which
// getopt_long() would take, is unknown too, since a later option could make it ambiguous.
static bool fail_unknown(const char *text, struct error *error) {
    struct suggestion suggestion = {.typed = {text, strcspn(text, "=")}};
    for (size_t i = 0; i < option_spec_count; i++) {
        consider(&suggestion, option_specs[i].name);
    }
    fail(error, "unknown option --%.*s", (int)strcspn(text, "=: "), text);
    return suggestion.best && error_append(error, "; did you mean --%s?", suggestion.best);
}

static bool apply(struct parser *parser, const struct option_spec *spec, const char *value,
                  struct error *error) {
    if (value && !spec->value) {
        return fail(error, "--%s takes no value", spec->name);
    }
    if (value ? !*value : option_needs_value(spec)) {
        return fail(error, "--%s needs a value: %s", spec->name, spec->value);
    }
    size_t index = (size_t)(spec - option_specs);
    const char *earlier = parser->values[index];
    parser->values[index] = value ? value : "";
    if (earlier && strcmp(earlier, parser->values[index]) != 0) {
        parser->is_replaced[index] = !(spec->traits & OPTION_ADDS_UP);
    }
    parser->previous = spec;
    char *field = (char *)parser->options + spec->field;
    struct error cause;
    bool ok = true;
    if (spec->take) {
        ok = spec->take(field, value, &cause);
    } else if (spec->source) {
        ok = key_options_add(&parser->options->run.input.key, spec->source, value, &cause);
    } else if (spec->field && spec->value) {
        memcpy(field, &value, sizeof value);
    } else if (spec->field) {
        *(bool *)field = true;
    } else if ((spec->traits & OPTION_TAKES_THE_REST) && value && value[0] == '-') {
        ok = fail(&cause, "the command must come next; bfdedup's own options go before");
    }
    return ok || fail(error, "--%s: %s", spec->name, cause.message);
}

// The first word is a command if it names one, and otherwise the first file to filter. A mistake
// must not pass for a missing file, or the other files would be remembered for good.
static bool take_word(struct parser *parser, const char *word, struct error *error) {
    struct options *options = parser->options;
    const struct option_spec *previous = parser->previous;
    bool is_first = !parser->has_verb && options->operands.size == 0;
    parser->previous = NULL;
    if (is_first && verb_named(word) < VERB_COUNT) {
        options->verb = verb_named(word);
        parser->has_verb = true;
        return true;
    }
    buffer_append(&options->operands, &word, sizeof word);
    parser->early_operand_count++;
    if (access(word, F_OK) == 0) {
        return true;
    }
    if (previous && is_meant_as_value(previous, *parser->values[previous - option_specs], word,
                                      options->verb)) {
        return fail(error,
                    "'%s' is not a file; --%s takes its whole value after '=', as in --%s=%s", word,
                    previous->name, previous->name, word + (word[0] == '='));
    }
    if (is_first) {
        options->wants_help |= strcmp(word, "help") == 0;
        return check_not_meant_as_command(word, error);
    }
    return parser->has_verb || verb_named(word) == VERB_COUNT ||
           fail(error, "'%s' is not a file; a command goes before the files", word);
}

static bool take_option(struct parser *parser, const char *argument, int found,
                        struct error *error) {
    if (argument[1] == '-') {
        const char *name = argument + 2;
        const struct option_spec *spec = option_named((struct span){name, strcspn(name, "=")});
        return spec ? apply(parser, spec, optarg, error) : fail_unknown(name, error);
    }
    int letter = found == FOUND_UNKNOWN || found == FOUND_NO_VALUE ? optopt : found;
    for (const struct option_spec *spec = option_specs; spec < option_specs + option_spec_count;
         spec++) {
        if (spec->letter == letter) {
            return apply(parser, spec, spec->value ? optarg : NULL, error);
        }
    }
    return fail(error, "unknown option -%c", letter);
}

static bool parse_arguments(struct parser *parser, int count, char **words, struct error *error) {
    char letters[2 * MAX_OPTION_SPECS + sizeof "-:"];
    struct option names[MAX_OPTION_SPECS + 1] = {0};
    build_getopt_tables(letters, names);
    opterr = 0; // its messages repeat what was typed, which can hold a password
    optind = 0;
    for (int at = 1;; at = optind) {
        optarg = NULL;
        int found = getopt_long(count, words, letters, names, NULL);
        if (found == FOUND_END && at < count && strcmp(words[at], "-") == 0) {
            found = FOUND_OPERAND; // musl stops at it
            optind++;
        } else if (found == FOUND_END) {
            break;
        }
        if (found == FOUND_OPERAND ? !take_word(parser, words[at], error)
                                   : !take_option(parser, words[at], found, error)) {
            return false;
        }
        if (parser->previous && (parser->previous->traits & OPTION_TAKES_THE_REST)) {
            words[optind - 1] = optarg; // which may have been attached with "="
            parser->options->run.command = &words[optind - 1];
            return true;
        }
    }
    size_t rest = (size_t)MAX(count - optind, 0); // the words after "--"
    buffer_append(&parser->options->operands, words + optind, rest * sizeof *words);
    return true;
}

bool options_parse(int count, char **words, struct options *options, struct error *error) {
    *options = (struct options){
        .timeout = DEFAULT_TIMEOUT,
        .run = {.job_count = 1, .max_count = NO_MAX_COUNT, .memory = LEAST_MEMORY}};
    struct parser parser = {.options = options};
    if (!parse_arguments(&parser, count, words, error)) {
        return false;
    }
    return options->wants_help || options->wants_version || resolve(&parser, error);
}

void options_free(struct options *options) {
    buffer_free(&options->warnings);
    buffer_free(&options->operands);
    buffer_free(&options->inputs);
    buffer_free(&options->wanted_sites);
    buffer_free(&options->skipped_sites);
    site_choice_free(&options->sites);
}

const char *environment_value(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
