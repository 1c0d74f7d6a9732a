// From the command line and the environment to options that make sense together. getopt_long()
// finds each option, and its row of the table takes the value. Then the line is checked as a whole.
#include "cli/options.h"

#include "base/clock.h"
#include "cli/suggest.h"

#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

// Sets, with a bit for each row of option_specs.
struct given_options {
    uint64_t at_all;
    uint64_t replaced; // given again, with another value that wins
};

#define DEFAULT_REDIS "127.0.0.1:6379"
#define DEFAULT_KEY "bfdedup"

static bool is_in(uint64_t set, const struct option_spec *spec) {
    return set >> (spec - option_specs) & 1;
}

static bool is_given(const struct given_options *given, const char *name) {
    return is_in(given->at_all, option_named(span_of(name)));
}

static bool check_verb(const struct given_options *given, enum verb verb, struct error *error) {
    for (size_t i = 0; i < option_spec_count; i++) {
        const struct option_spec *spec = &option_specs[i];
        if (is_in(given->at_all, spec) && !(spec->verbs >> verb & 1)) {
            return fail(error, "--%s does not go with %s", spec->name, verb_specs[verb].name);
        }
    }
    return true;
}

static bool check_conflicts(const struct given_options *given, struct error *error) {
    static const struct {
        const char *option;
        const char *others[16];
        const char *complaint;
    } conflicts[] = {
        {"redis", {"local", "temp"}, "name two stores; give one"},
        {"local", {"temp"}, "name two stores; give one"},
        {"temp", {"no-create"}, "do not go together: a scratch filter is always new"},
        {"exec", {"dry-run", "invert"}, "do not go together"},
        {"pipe", {"dry-run", "invert"}, "do not go together"},
        {"coprocess",
         {"exec", "pipe", "max-count", "dry-run", "invert", "input", "json", "column", "field",
          "sitemap", "delimiter", "rejects"},
         "do not go together"},
    };
    for (size_t i = 0; i < COUNT_OF(conflicts); i++) {
        for (const char *const *other = conflicts[i].others; *other; other++) {
            if (is_given(given, conflicts[i].option) && is_given(given, *other)) {
                return fail(error, "--%s and --%s %s", conflicts[i].option, *other,
                            conflicts[i].complaint);
            }
        }
    }
    return true;
}

static bool check_needs(const struct given_options *given, struct error *error) {
    static const char *const needs[][2] = {{"cert-key", "cert"}, {"jobs", "exec"}};
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        if (is_given(given, needs[i][0]) && !is_given(given, needs[i][1])) {
            return fail(error, "--%s needs --%s", needs[i][0], needs[i][1]);
        }
    }
    return true;
}

static bool choose_store(struct options *options, struct error *error) {
    options->has_store_flag = options->redis || options->local || options->is_temporary;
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
    options->key = options->key ? options->key : environment_value("BFDEDUP_KEY");
    options->key = options->key ? options->key : DEFAULT_KEY;
    return true;
}

static bool choose_memory(struct options *options, struct error *error) {
    const char *value = environment_value("BFDEDUP_MEMORY");
    struct error cause;
    if (!options->memory && value &&
        !option_named(span_of("memory"))->take(options, value, &cause)) {
        return fail(error, "BFDEDUP_MEMORY: %s", cause.message);
    }
    options->memory = options->memory ? options->memory : LEAST_MEMORY;
    return true;
}

static bool is_redis_url(const char *word) {
    return strstr(word, "://") &&
           (span_starts_with(span_of(word), "redis") || span_starts_with(span_of(word), "valkey"));
}

static bool place_stream_operands(struct options *options, struct error *error) {
    const char *const *operands = words_in(&options->operands);
    size_t count = word_count(&options->operands);
    if (options->is_coprocess && count > 0) {
        return fail(error, "--coprocess reads requests from standard input, and takes no files");
    }
    if (options->verb == VERB_FILTER || (count == 1 && strcmp(operands[0], "-") == 0)) {
        for (size_t i = 0; i < count; i++) {
            if (is_redis_url(operands[i])) {
                return fail(error, "a Redis address goes after --redis");
            }
        }
        buffer_append(&options->inputs, operands, options->operands.size);
    } else if (count > 0 && options->inputs.size > 0) {
        return fail(error, "give URLs as arguments or with --input, not both");
    } else {
        options->input.literals = operands;
        options->input.literal_count = count;
    }
    options->input.paths = words_in(&options->inputs);
    options->input.path_count = word_count(&options->inputs);
    return key_options_check(&options->input.key, error);
}

static bool place_operands(struct options *options, struct error *error) {
    const char *verb = verb_specs[options->verb].name;
    size_t count = word_count(&options->operands);
    if (is_stream_verb(options->verb)) {
        return place_stream_operands(options, error);
    }
    if (options->verb == VERB_EXPORT || options->verb == VERB_IMPORT) {
        return (count == 1 && strcmp(words_in(&options->operands)[0], "-") != 0) ||
               fail(error, "%s takes the name of one file, and cannot use a pipe", verb);
    }
    return count == 0 ||
           fail(error, "%s takes no arguments; a filter is named with --key or --local", verb);
}

// A warning shows no value, since an address can hold a password.
static void warn_if_ignored(struct options *options, const struct given_options *given,
                            const struct option_spec *spec) {
    struct buffer text = {0};
    if ((spec->traits & OPTION_REDIS_ONLY) && !options->redis) {
        buffer_printf(&text, "--%s is for Redis; a local filter ignores it", spec->name);
    } else if (spec->ignored_by >> options->verb & 1) {
        buffer_printf(&text, "%s ignores --%s", verb_specs[options->verb].name, spec->name);
    } else if (is_in(given->replaced, spec)) {
        buffer_printf(&text, "--%s is given more than once; only the last counts", spec->name);
    } else {
        return;
    }
    words_add(&options->warnings, text.data);
}

static void collect_warnings(struct options *options, const struct given_options *given) {
    for (size_t i = 0; i < option_spec_count; i++) {
        if (is_in(given->at_all, &option_specs[i])) {
            warn_if_ignored(options, given, &option_specs[i]);
        }
    }
    // Beside BFDEDUP_REDIS, the key is part of a choice that --local overrides on purpose.
    if (options->local && environment_value("BFDEDUP_KEY") && !environment_value("BFDEDUP_REDIS")) {
        struct buffer text = {0};
        buffer_printf(&text, "BFDEDUP_KEY is for Redis; a local filter ignores it");
        words_add(&options->warnings, text.data);
    }
}

// Refuses what does not go together. Then fills in the store from the environment, the inputs
// from the operands, and the warnings.
static bool options_resolve(struct options *options, const struct given_options *given,
                            struct error *error) {
    if (!check_verb(given, options->verb, error) || !check_conflicts(given, error) ||
        !check_needs(given, error) || !choose_store(options, error) ||
        !choose_memory(options, error) || !place_operands(options, error)) {
        return false;
    }
    collect_warnings(options, given);
    return true;
}

#define DEFAULT_TIMEOUT (30 * SECOND)

// What getopt_long() returns, besides letters.
enum {
    FOUND_END = -1,
    FOUND_LONG_OPTION = 0,
    FOUND_OPERAND = 1,
    FOUND_NO_VALUE = ':',
    FOUND_UNKNOWN = '?',
};

struct getopt_tables {
    char letters[2 * MAX_OPTION_SPECS + sizeof "-:"];
    struct option names[MAX_OPTION_SPECS + 1];
};

struct parser {
    struct options *options;
    struct given_options given;
    const char *values[MAX_OPTION_SPECS]; // the last of each option
    const struct option_spec *previous;   // the option just before this argument, or NULL
    bool has_verb;
};

static void build_tables(struct getopt_tables *tables) {
    // "-" gives operands in their place, whatever POSIXLY_CORRECT says; ":" is FOUND_NO_VALUE.
    *tables = (struct getopt_tables){.letters = "-:"};
    char *end = strchr(tables->letters, 0);
    for (size_t i = 0; i < option_spec_count; i++) {
        const struct option_spec *spec = &option_specs[i];
        // A switch is "optional" too, so that apply() can name it when it is given a value.
        tables->names[i] = (struct option){
            spec->name, option_needs_value(spec) ? required_argument : optional_argument, NULL,
            FOUND_LONG_OPTION};
        if (spec->letter) {
            *end++ = spec->letter;
            end = stpcpy(end, spec->value ? ":" : "");
        }
    }
}

// Only the name is shown: what follows it can hold a password. An abbreviation, which
// getopt_long() would take, is unknown too, since a later option could make it ambiguous.
static const struct option_spec *find_long(const char *text, struct error *error) {
    struct span name = {text, strcspn(text, "=")};
    const struct option_spec *spec = option_named(name);
    if (!spec) {
        const char *meant = suggest_option(name);
        fail(error, "unknown option --%.*s", (int)strcspn(text, "=: "), text);
        if (meant) {
            error_append(error, "; did you mean --%s?", meant);
        }
    }
    return spec;
}

static const struct option_spec *find_short(int letter, struct error *error) {
    for (size_t i = 0; i < option_spec_count; i++) {
        if (option_specs[i].letter == letter) {
            return &option_specs[i];
        }
    }
    fail(error, "unknown option -%c", letter);
    return NULL;
}

static void note_given(struct parser *parser, const struct option_spec *spec, const char *value) {
    size_t index = (size_t)(spec - option_specs);
    const char *earlier = parser->values[index];
    parser->values[index] = value ? value : "";
    parser->given.at_all |= (uint64_t)1 << index;
    if (earlier && strcmp(earlier, parser->values[index]) != 0 &&
        !(spec->traits & OPTION_ADDS_UP)) {
        parser->given.replaced |= (uint64_t)1 << index;
    }
    parser->previous = spec;
}

static bool apply(struct parser *parser, const struct option_spec *spec, const char *value,
                  struct error *error) {
    if (value && !spec->value) {
        return fail(error, "--%s takes no value", spec->name);
    }
    if (value ? !*value : option_needs_value(spec)) {
        return fail(error, "--%s needs a value: %s", spec->name, spec->value);
    }
    note_given(parser, spec, value);
    if (spec->take) {
        struct error cause;
        return spec->take(parser->options, value, &cause) ||
               fail(error, "--%s: %s", spec->name, cause.message);
    }
    char *field = (char *)parser->options + spec->field;
    if (spec->value) {
        memcpy(field, &value, sizeof value);
    } else {
        *(bool *)field = true;
    }
    return true;
}

// The first word is a command if it names one, and otherwise the first file to filter. A mistake
// must not pass for a missing file, or the other files would be remembered for good.
static bool take_word(struct parser *parser, const char *word, struct error *error) {
    struct options *options = parser->options;
    const struct option_spec *previous = parser->previous;
    bool is_first = !parser->has_verb && options->operands.size == 0;
    parser->previous = NULL;
    if (is_first && verb_named(word, &options->verb)) {
        return parser->has_verb = true;
    }
    words_add(&options->operands, word);
    if (access(word, F_OK) == 0) {
        return true;
    }
    if (previous && is_meant_as_value(previous, *parser->values[previous - option_specs], word,
                                      options->verb)) {
        return fail(error,
                    "'%s' is not a file; --%s takes its whole value after '=', as in --%s=%s", word,
                    previous->name, previous->name, word + (word[0] == '='));
    }
    if (!is_first) {
        return parser->has_verb || !verb_named(word, &(enum verb){0}) ||
               fail(error, "'%s' is not a file; a command goes before the files", word);
    }
    options->wants_help |= strcmp(word, "help") == 0;
    const char *meant = suggest_command(word);
    return !meant ||
           fail(error, "'%s' is neither a command nor a file; did you mean '%s'?", word, meant);
}

static bool take_option(struct parser *parser, const char *argument, int found,
                        struct error *error) {
    bool has_failed = found == FOUND_UNKNOWN || found == FOUND_NO_VALUE;
    const struct option_spec *spec = argument[1] == '-'
                                         ? find_long(argument + 2, error)
                                         : find_short(has_failed ? optopt : found, error);
    return spec && apply(parser, spec, spec->value || argument[1] == '-' ? optarg : NULL, error);
}

static bool parse_arguments(struct parser *parser, int count, char **words, struct error *error) {
    struct getopt_tables tables;
    build_tables(&tables);
    opterr = 0; // its messages repeat what was typed, which can hold a password
    optind = 0;
    for (int at = 1;; at = optind) {
        optarg = NULL;
        int found = getopt_long(count, words, tables.letters, tables.names, NULL);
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
            parser->options->command = &words[optind - 1];
            return true;
        }
    }
    for (int at = optind; at < count; at++) {
        words_add(&parser->options->operands, words[at]); // those after "--"
    }
    return true;
}

bool options_parse(char *const *arguments, struct options *options, struct error *error) {
    *options = (struct options){.timeout = DEFAULT_TIMEOUT, .job_count = 1};
    words_add(&options->arguments, "bfdedup");
    do {
        words_add(&options->arguments, *arguments);
    } while (*arguments++);

    struct parser parser = {.options = options};
    int count = (int)word_count(&options->arguments) - 1;
    return parse_arguments(&parser, count, (char **)options->arguments.data, error) &&
           (options->wants_help || options->wants_version ||
            options_resolve(options, &parser.given, error));
}

void options_free(struct options *options) {
    for (size_t i = 0; i < word_count(&options->warnings); i++) {
        free((void *)words_in(&options->warnings)[i]);
    }
    buffer_free(&options->warnings);
    buffer_free(&options->arguments);
    buffer_free(&options->operands);
    buffer_free(&options->inputs);
}

const char *environment_value(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
