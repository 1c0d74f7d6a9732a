#include "cli/parse.h"

#include "base/clock.h"
#include "cli/resolve.h"
#include "cli/suggest.h"

#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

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
