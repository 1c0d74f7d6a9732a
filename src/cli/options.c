#include "cli/options.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "key/normal_rules.h"

#include <bsd/stdlib.h>

const struct verb_spec verb_specs[VERB_COUNT] = {
    {"filter", "[FILE...]", "print and remember each new line (the default)"},
    {"contains", "[URL...]", "print those already seen; change nothing"},
    {"insert", "[URL...]", "remember them; print nothing"},
    {"forget", "[URL...]", "make them new again"},
    {"create", "", "make an empty filter"},
    {"info", "", "show settings, items, error rate, memory and counts"},
    {"list", "", "name the filters in this Redis"},
    {"drop", "--yes", "delete a filter"},
    {"export", "FILE", "copy a filter to FILE, which also works with --local"},
    {"import", "FILE", "copy FILE in as a new filter"},
};

static bool take_capacity(struct options *options, const char *value, struct error *error) {
    uint64_t *capacity = &options->requested.settings.capacity;
    return (count_parse(value, capacity) && *capacity > 0 && *capacity <= MAX_CAPACITY) ||
           fail(error, "'%s' is not a count from 1 to 100G, such as 5000, 10M or 1e9", value);
}

static bool take_error_rate(struct options *options, const char *value, struct error *error) {
    char *end;
    double rate = options->requested.settings.error_rate = strtod(value, &end);
    return (!*end && rate >= MIN_ERROR_RATE && rate <= MAX_ERROR_RATE) ||
           fail(error, "'%s' is not a number from %g to %g", value, MIN_ERROR_RATE, MAX_ERROR_RATE);
}

static bool take_scheme(struct options *options, const char *value, struct error *error) {
    options->requested.has_scheme = true;
    for (enum scheme scheme = SCHEME_BLOCKED; scheme <= SCHEME_SIMPLEHASH; scheme++) {
        if (strcmp(value, scheme_name(scheme)) == 0) {
            options->requested.settings.scheme = scheme;
            return true;
        }
    }
    return fail(error, "'%s' is neither blocked nor simplehash", value);
}

static bool take_bits(struct options *options, const char *value, struct error *error) {
    options->requested.settings.bits =
        (uint32_t)strtonum(value, MIN_SIMPLEHASH_BITS, MAX_SIMPLEHASH_BITS, NULL);
    return options->requested.settings.bits > 0 ||
           fail(error, "'%s' is not an exponent from %d to %d; the script's is 25, for 2^25 bits",
                value, MIN_SIMPLEHASH_BITS, MAX_SIMPLEHASH_BITS);
}

static bool take_seeds(struct options *options, const char *value, struct error *error) {
    struct seeds seeds = {0};
    char *list = copy_text(value, strlen(value));
    const char *problem = NULL;
    for (char *rest = list; rest && !problem;) {
        if (seeds.count == MAX_SEEDS) {
            problem = "too many";
        } else {
            seeds.values[seeds.count++] =
                (uint32_t)strtonum(strsep(&rest, ","), 0, UINT32_MAX, &problem);
        }
    }
    free(list);
    options->requested.settings.seeds = seeds;
    return !problem ||
           fail(error, "'%s' is not a list of up to %d numbers, such as 5,7,11", value, MAX_SEEDS);
}

static bool take_window(struct options *options, const char *value, struct error *error) {
    int64_t *window = &options->requested.settings.window;
    options->requested.has_window = true;
    *window = 0;
    return strcmp(value, "forever") == 0 ||
           (duration_parse(value, window) && *window >= MIN_WINDOW && *window <= MAX_WINDOW) ||
           fail(error, "'%s' is not a time from 1s to 100 years, such as 90s, 12h or 7d", value);
}

static bool take_normalize(struct options *options, const char *value, struct error *error) {
    options->requested.has_normal_form = true;
    return normal_rules_parse(value ? value : "default", &options->requested.settings.normal_form,
                              error);
}

static bool take_json(struct options *options, const char *value, struct error *error) {
    return key_options_add(&options->input.key, KEY_JSON, value, error);
}

static bool take_column(struct options *options, const char *value, struct error *error) {
    return key_options_add(&options->input.key, KEY_COLUMN, value, error);
}

static bool take_field(struct options *options, const char *value, struct error *error) {
    return key_options_add(&options->input.key, KEY_FIELD, value, error);
}

static bool take_delimiter(struct options *options, const char *value, struct error *error) {
    bool is_tab = strcmp(value, "\\t") == 0 || strcmp(value, "tab") == 0;
    options->input.key.delimiter = is_tab ? '\t' : value[0];
    return is_tab || !value[1] || fail(error, "'%s' is neither one byte nor \\t", value);
}

static bool take_input(struct options *options, const char *value, struct error *error) {
    (void)error;
    buffer_append(&options->inputs, &value, sizeof value);
    return true;
}

static bool take_stats(struct options *options, const char *value, struct error *error) {
    static const char *const names[] = {
        [STATS_TEXT] = "text", [STATS_JSON] = "json", [STATS_NONE] = "none"};
    for (enum stats_form form = STATS_TEXT; form <= STATS_NONE; form++) {
        if (strcmp(value, names[form]) == 0) {
            options->stats = form;
            return true;
        }
    }
    return fail(error, "'%s' is not text, json or none", value);
}

static bool take_timeout(struct options *options, const char *value, struct error *error) {
    return duration_parse(value, &options->timeout) ||
           fail(error, "'%s' is not a time, such as 500ms, 30s or 5m", value);
}

static bool take_wait(struct options *options, const char *value, struct error *error) {
    const char *problem;
    options->replica_count = (unsigned)strtonum(value, 0, 1000, &problem);
    return !problem || fail(error, "'%s' is not a number of replicas", value);
}

#define VERB(name) (1U << VERB_##name)
#define ALL (~0U)
#define STREAMS (VERB(FILTER) | VERB(CONTAINS) | VERB(INSERT) | VERB(FORGET))
#define FIELD(name) .field = offsetof(struct options, name)

const struct option_spec option_specs[] = {
    {"redis", 'r', "URL", "the Redis to use (127.0.0.1:6379)", ALL, FIELD(redis)},
    {"local", 'l', "PATH", "keep the filter in a file instead", ALL, FIELD(local)},
    {"key", 'k', "NAME", "the filter's name in Redis (bfdedup)", ALL, true, FIELD(key)},
    {"capacity", 0, "N", "distinct URLs to expect; it grows past that (1M)", ALL,
     .take = take_capacity},
    {"error-rate", 0, "P", "most that a new URL may be taken for seen (1e-6)", ALL,
     .take = take_error_rate},
    {"window", 0, "TIME", "remember a URL this long: 90s, 12h, 7d (forever)", ALL,
     .take = take_window},
    {"normalize", 0, "[=RULES]", "compare URLs in a normal form", ALL, .take = take_normalize},
    {"scheme", 0, "NAME", "blocked, or simplehash for the Python script's bitmap", ALL,
     .take = take_scheme},
    {"bits", 0, "N", "simplehash: 2^N bits (25)", ALL, .take = take_bits},
    {"seeds", 0, "LIST", "simplehash: its seeds (5,7,11,13,31,37,61)", ALL, .take = take_seeds},
    {"no-create", 0, NULL, "fail if the filter does not exist", ALL & ~VERB(CREATE) & ~VERB(IMPORT),
     FIELD(must_exist)},
    {"input", 'i', "FILE", "read URLs from FILE", STREAMS, .take = take_input},
    {"json", 0, "PATH", "compare one JSON value, such as request.endpoint", STREAMS,
     .take = take_json},
    {"column", 0, "NAME|N", "compare one CSV or TSV column", STREAMS, .take = take_column},
    {"field", 0, "N", "compare one blank-separated field; -1 is the last", STREAMS,
     .take = take_field},
    {"delimiter", 'd', "CHAR", "the separator for --column or --field", STREAMS,
     .take = take_delimiter},
    {"null", 'z', NULL, "records end in NUL", STREAMS, FIELD(input.null_terminated)},
    {"raw", 0, NULL, "exact bytes: no trimming or decoding", STREAMS, FIELD(input.raw)},
    {"rejects", 0, "FILE", "append the records that are errors to FILE", STREAMS,
     FIELD(input.rejects_path)},
    {"dry-run", 'n', NULL, "print what filter would; store nothing", VERB(FILTER) | VERB(CONTAINS),
     FIELD(is_dry_run)},
    {"invert", 'v', NULL, "print the other lines; store nothing", VERB(FILTER) | VERB(CONTAINS),
     FIELD(is_inverted)},
    {"stats", 0, "FORM", "closing counts as text, json or none", ALL, .take = take_stats},
    {"quiet", 'q', NULL, "no counts or progress; for contains, no lines", ALL, FIELD(is_quiet)},
    {"timeout", 0, "TIME", "keep trying a lost server this long (30s)", ALL, .take = take_timeout},
    {"wait", 0, "N", "print only once N replicas have acknowledged", ALL, true, .take = take_wait},
    {"cacert", 0, "FILE", "TLS: the CA to trust (the system's)", ALL, true, FIELD(tls.authority)},
    {"cert", 0, "FILE", "TLS: the client certificate", ALL, true, FIELD(tls.certificate)},
    {"cert-key", 0, "FILE", "TLS: its key", ALL, true, FIELD(tls.key)},
    {"yes", 0, NULL, "confirm drop", VERB(DROP), FIELD(is_confirmed)},
    {"help", 'h', NULL, "show this help", ALL, FIELD(wants_help)},
    {"version", 'V', NULL, "show the version", ALL, FIELD(wants_version)},
};

const size_t option_spec_count = COUNT_OF(option_specs);
