// Not getopt_long(): it takes abbreviations, which a later option could break, and it repeats
// mistyped arguments, which can hold a password.
#include "cli/parse.h"

#include "base/clock.h"
#include "cli/suggest.h"

#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_REDIS "127.0.0.1:6379"
#define DEFAULT_KEY "bfdedup"
#define DEFAULT_TIMEOUT (30 * SECOND)

struct parser {
    char *const *rest;
    struct options *options;
    uint64_t given; // a bit for each option
    bool has_verb;
};

static bool needs_value(const struct option_spec *spec) {
    return spec->value && spec->value[0] != '[';
}

// `value` is what was attached to the option, or NULL.
static bool apply(struct parser *parser, const struct option_spec *spec, const char *value,
                  struct error *error) {
    if (value && !spec->value) {
        return fail(error, "--%s takes no value", spec->name);
    }
    if (!value && needs_value(spec) && *parser->rest) {
        value = *parser->rest++;
    }
    if (value ? !*value : needs_value(spec)) {
        return fail(error, "--%s needs a value: %s", spec->name, spec->value);
    }
    struct options *options = parser->options;
    parser->given |= (uint64_t)1 << (spec - option_specs);
    options->redis_only_option = spec->is_redis_only ? spec->name : options->redis_only_option;
    if (spec->take) {
        struct error cause;
        return spec->take(options, value, &cause) ||
               fail(error, "--%s: %s", spec->name, cause.message);
    }
    char *field = (char *)options + spec->field;
    if (spec->value) {
        memcpy(field, &value, sizeof value);
    } else {
        *(bool *)field = true;
    }
    return true;
}

static bool parse_long(struct parser *parser, const char *text, struct error *error) {
    struct span name = {text, strcspn(text, "=")};
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < option_spec_count; i++) {
        if (span_equal(name, span_of(option_specs[i].name))) {
            return apply(parser, &option_specs[i], text[name.size] ? text + name.size + 1 : NULL,
                         error);
        }
        suggestion_consider(&suggestion, option_specs[i].name);
    }
    fail(error, "unknown option --%.*s", (int)strcspn(text, "=: "), text);
    return suggestion.best && error_append(error, "; did you mean --%s?", suggestion.best);
}

static bool parse_short(struct parser *parser, const char *letters, struct error *error) {
    for (; *letters; letters++) {
        const struct option_spec *spec = option_specs;
        while (spec->letter != *letters) {
            if (++spec == option_specs + option_spec_count) {
                return fail(error, "unknown option -%c", *letters);
            }
        }
        if (spec->value) {
            return apply(parser, spec, letters[1] ? letters + 1 : NULL, error);
        }
        if (!apply(parser, spec, NULL, error)) {
            return false;
        }
    }
    return true;
}

// The first word is a command if it names one, and otherwise the first file to filter.
static bool parse_word(struct parser *parser, const char *word, struct error *error) {
    struct options *options = parser->options;
    struct suggestion suggestion = {.typed = span_of(word)};
    for (enum verb verb = 0; !parser->has_verb && verb < VERB_COUNT; verb++) {
        if (strcmp(word, verb_specs[verb].name) == 0) {
            options->verb = verb;
            return parser->has_verb = true;
        }
        suggestion_consider(&suggestion, verb_specs[verb].name);
    }
    bool is_first = !parser->has_verb;
    parser->has_verb = true;
    if (is_first && access(word, F_OK) != 0) {
        options->wants_help |= strcmp(word, "help") == 0;
        if (suggestion.best && !strpbrk(word, "./0123456789")) {
            return fail(error, "'%s' is neither a command nor a file; did you mean '%s'?", word,
                        suggestion.best);
        }
    }
    buffer_append(&options->operands, &word, sizeof word);
    return true;
}

static bool parse_arguments(struct parser *parser, struct error *error) {
    bool ok = true;
    for (bool takes_options = true; ok && *parser->rest;) {
        const char *argument = *parser->rest++;
        if (!takes_options || argument[0] != '-' || !argument[1]) {
            ok = parse_word(parser, argument, error);
        } else if (strcmp(argument, "--") == 0) {
            takes_options = false;
            parser->has_verb = true;
        } else if (argument[1] == '-') {
            ok = parse_long(parser, argument + 2, error);
        } else {
            ok = parse_short(parser, argument + 1, error);
        }
    }
    return ok;
}

const char *environment_value(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool choose_store(struct options *options, struct error *error) {
    if (options->redis && options->local) {
        return fail(error, "--redis and --local name two stores; give one");
    }
    options->has_store_flag = options->redis || options->local;
    if (!options->has_store_flag) {
        options->redis = environment_value("BFDEDUP_REDIS");
        options->local = environment_value("BFDEDUP_LOCAL");
    }
    if (options->redis && options->local) {
        return fail(error, "BFDEDUP_REDIS and BFDEDUP_LOCAL are both set; "
                           "unset one, or choose with --redis or --local");
    }
    if (options->verb == VERB_DROP && options->key && options->local && !options->has_store_flag) {
        return fail(error, "--key names a filter in Redis, but BFDEDUP_LOCAL names a file; "
                           "choose what to drop with --redis or --local");
    }
    options->redis = options->redis || options->local ? options->redis : DEFAULT_REDIS;
    options->key = options->key ? options->key : environment_value("BFDEDUP_KEY");
    options->key = options->key ? options->key : DEFAULT_KEY;
    return !options->tls.key || options->tls.certificate || fail(error, "--cert-key needs --cert");
}

static bool is_redis_url(const char *word) {
    return strstr(word, "://") &&
           (span_starts_with(span_of(word), "redis") || span_starts_with(span_of(word), "valkey"));
}

static bool place_stream_operands(struct options *options, struct error *error) {
    const char *const *operands = words_in(&options->operands);
    size_t count = word_count(&options->operands);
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

bool options_parse(char *const *arguments, struct options *options, struct error *error) {
    *options = (struct options){.timeout = DEFAULT_TIMEOUT};
    struct parser parser = {.rest = arguments, .options = options};
    if (!parse_arguments(&parser, error)) {
        return false;
    }
    if (options->wants_help || options->wants_version) {
        return true;
    }
    for (size_t i = 0; i < option_spec_count; i++) {
        if (parser.given >> i & 1 && !(option_specs[i].verbs >> options->verb & 1)) {
            return fail(error, "--%s does not go with %s", option_specs[i].name,
                        verb_specs[options->verb].name);
        }
    }
    return choose_store(options, error) && place_operands(options, error);
}

void options_free(struct options *options) {
    buffer_free(&options->operands);
    buffer_free(&options->inputs);
}
