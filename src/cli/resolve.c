#include "cli/resolve.h"

#include "cli/parse.h"

#include <stdlib.h>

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

bool options_resolve(struct options *options, const struct given_options *given,
                     struct error *error) {
    if (!check_verb(given, options->verb, error) || !check_conflicts(given, error) ||
        !check_needs(given, error) || !choose_store(options, error) ||
        !place_operands(options, error)) {
        return false;
    }
    collect_warnings(options, given);
    return true;
}
