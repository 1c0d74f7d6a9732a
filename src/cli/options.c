// The tables of commands and options, with how each value is read, and the help that they give.
#include "cli/options.h"

#include "base/units.h"

#include <bsd/stdlib.h>
#include <ctype.h>
#include <math.h>
#include <stdio.h>

const struct verb_spec verb_specs[VERB_COUNT] = {
    {"filter", "[FILE...]", "print and remember each new line (the default)", TASK_CLAIM,
     TO_OUTPUT},
    {"contains", "[URL...]", "print those already seen; change nothing", TASK_LOOK, TO_OUTPUT},
    {"explain", "[URL...]", "say seen, busy or new, and show what is compared", TASK_PREVIEW,
     TO_EXPLANATION},
    {"insert", "[URL...]", "remember them; print nothing", TASK_INSERT, TO_NOWHERE},
    {"forget", "[URL...]", "make them new again", TASK_FORGET, TO_NOWHERE},
    {"create", "", "make an empty filter", TASK_INSERT, TO_NOWHERE},
    {"info", "", "show settings, items, false-positive rate and memory", TASK_LOOK, TO_NOWHERE},
    {"list", "", "name the filters in this Redis", TASK_LOOK, TO_NOWHERE},
    {"drop", "--yes", "delete a filter", TASK_FORGET, TO_NOWHERE},
    {"export", "FILE", "copy a filter to FILE, which also works with --local", TASK_LOOK,
     TO_NOWHERE},
    {"import", "FILE", "copy FILE in as a new filter", TASK_INSERT, TO_NOWHERE},
    {"merge", "FILE...", "remember all that these exports have seen", TASK_INSERT, TO_NOWHERE},
    {"check", "", "verify the whole filter", TASK_LOOK, TO_NOWHERE},
};

static bool take_capacity(void *field, const char *value, struct error *error) {
    uint64_t *capacity = field;
    return (count_parse(value, capacity) && *capacity > 0 && *capacity <= MAX_CAPACITY) ||
           fail(error, "'%s' is not a count from 1 to 100G, such as 5000, 10M or 1e9", value);
}

static bool take_error_rate(void *field, const char *value, struct error *error) {
    char *end;
    double rate = *(double *)field = strtod(value, &end);
    return (!*end && rate >= MIN_ERROR_RATE && rate <= MAX_ERROR_RATE) ||
           fail(error, "'%s' is not a number from %g to %g", value, MIN_ERROR_RATE, MAX_ERROR_RATE);
}

static bool take_scheme(void *field, const char *value, struct error *error) {
    enum scheme *scheme = field;
    *scheme = strcmp(value, scheme_name(SCHEME_BLOCKED)) == 0 ? SCHEME_BLOCKED : SCHEME_SIMPLEHASH;
    return strcmp(value, scheme_name(*scheme)) == 0 ||
           fail(error, "'%s' is neither blocked nor simplehash", value);
}

static bool take_bits(void *field, const char *value, struct error *error) {
    uint32_t *bits = field;
    *bits = (uint32_t)strtonum(value, MIN_SIMPLEHASH_BITS, MAX_SIMPLEHASH_BITS, NULL);
    return *bits > 0 ||
           fail(error, "'%s' is not an exponent from %d to %d; the script's is 25, for 2^25 bits",
                value, MIN_SIMPLEHASH_BITS, MAX_SIMPLEHASH_BITS);
}

static bool take_seeds(void *field, const char *value, struct error *error) {
    struct seeds *seeds = field;
    char *list = copy_text(value, strlen(value));
    char *rest = list;
    const char *problem = NULL;
    for (*seeds = (struct seeds){0}; rest && !problem && seeds->count < MAX_SEEDS; seeds->count++) {
        seeds->values[seeds->count] =
            (uint32_t)strtonum(strsep(&rest, ","), 0, UINT32_MAX, &problem);
    }
    bool ok = !problem && !rest;
    free(list);
    return ok ||
           fail(error, "'%s' is not a list of up to %d numbers, such as 5,7,11", value, MAX_SEEDS);
}

static bool take_window(void *field, const char *value, struct error *error) {
    int64_t *window = field;
    *window = 0;
    return strcmp(value, "forever") == 0 ||
           (duration_parse(value, window) && *window >= MIN_WINDOW && *window <= MAX_WINDOW) ||
           fail(error, "'%s' is not a time from 1s to 100 years, such as 90s, 12h or 7d", value);
}

static bool take_normalize(void *field, const char *value, struct error *error) {
    return normal_rules_parse(value ? value : "default", field, error);
}

static bool take_ignore_param(void *field, const char *value, struct error *error) {
    return ignored_params_add(field, value, error);
}

static bool take_delimiter(void *field, const char *value, struct error *error) {
    bool is_tab = strcmp(value, "\\t") == 0 || strcmp(value, "tab") == 0;
    *(char *)field = is_tab ? '\t' : value[0];
    return is_tab || !value[1] || fail(error, "'%s' is neither one byte nor \\t", value);
}

static bool take_another(void *field, const char *value, struct error *error) {
    (void)error;
    buffer_append(field, &value, sizeof value);
    return true;
}

static bool take_part(void *field, const char *value, struct error *error) {
    return site_choice_set_part(field, value, error);
}

static bool take_jobs(void *field, const char *value, struct error *error) {
    unsigned *count = field;
    *count = (unsigned)strtonum(value, 1, MAX_JOBS, NULL);
    return *count > 0 || fail(error, "'%s' is not a number from 1 to %d", value, MAX_JOBS);
}

static bool take_max_count(void *field, const char *value, struct error *error) {
    return count_parse(value, field) ||
           fail(error, "'%s' is not a count, such as 100 or 5k", value);
}

static bool take_stats(void *field, const char *value, struct error *error) {
    static const char *const names[] = {
        [STATS_TEXT] = "text", [STATS_JSON] = "json", [STATS_NONE] = "none"};
    for (enum stats_form form = STATS_TEXT; form <= STATS_NONE; form++) {
        if (strcmp(value, names[form]) == 0) {
            *(enum stats_form *)field = form;
            return true;
        }
    }
    return fail(error, "'%s' is not text, json or none", value);
}

static bool take_time(void *field, const char *value, struct error *error) {
    return duration_parse(value, field) ||
           fail(error, "'%s' is not a time, such as 500ms, 30s or 5m", value);
}

// K, M, G and T are powers of 1024, with or without "B" or "iB" after them.
static bool take_memory(void *field, const char *value, struct error *error) {
    static const char units[] = "BKMGT";
    char *end;
    double size = strtod(value, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end++)) : units;
    bool is_size = unit && (!*end || strcasecmp(end, "B") == 0 || strcasecmp(end, "iB") == 0);
    size = is_size ? ldexp(size, 10 * (int)(unit - units)) : 0;
    if (!isfinite(size) || size < LEAST_MEMORY) {
        return fail(error, "'%s' is not a size of 256M or more, such as 2G", value);
    }
    // It is a ceiling, so a lower one keeps it, and sums of its shares cannot overflow.
    *(size_t *)field = (size_t)fmin(size, fmin(0x1p44, (double)(SIZE_MAX / 2)));
    return true;
}

static bool take_wait(void *field, const char *value, struct error *error) {
    const char *problem;
    *(unsigned *)field = (unsigned)strtonum(value, 0, 1000, &problem);
    return !problem || fail(error, "'%s' is not a number of replicas", value);
}

#define VERB(name) (1U << VERB_##name)
#define ALL (~0U)
#define STREAMS (VERB(FILTER) | VERB(CONTAINS) | VERB(EXPLAIN) | VERB(INSERT) | VERB(FORGET))
#define SELECTING (VERB(FILTER) | VERB(CONTAINS))
#define CREATING (VERB(FILTER) | VERB(INSERT) | VERB(CREATE))
#define READING (VERB(CONTAINS) | VERB(EXPLAIN) | VERB(INFO) | VERB(LIST) | VERB(EXPORT))
#define FIELD(name) .field = offsetof(struct options, name)
#define TAKE(name, function) FIELD(name), .take = (function)
#define SETTING(name, function)                                                                    \
    ALL, .ignored_by = VERB(LIST) | VERB(DROP), TAKE(requested.settings.name, function)

const struct option_spec option_specs[] = {
    {"redis", 'r', "URL", "in this Redis (127.0.0.1:6379)", ALL, FIELD(redis),
     .heading = "Where the filter is kept"},
    {"key", 'k', "NAME", "under this name in Redis (bfdedup)", ALL, OPTION_REDIS_ONLY,
     .ignored_by = VERB(LIST), FIELD(key)},
    {"local", 'l', "PATH", "in a file, with no server", ALL, FIELD(local)},
    {"temp", 0, NULL, "only until this run ends, with no server", VERB(FILTER) | VERB(EXPLAIN),
     FIELD(run.is_temporary)},
    {"no-create", 0, NULL, "fail if it does not exist yet", ALL & ~VERB(CREATE) & ~VERB(IMPORT),
     FIELD(must_exist)},

    {"exec", 0, "COMMAND...", "run it on each new URL; remember those that succeed", VERB(FILTER),
     OPTION_TAKES_THE_REST, .heading = "What happens to new lines"},
    {"jobs", 'j', "N", "run N of those at once (1)", VERB(FILTER), .needs = "exec",
     TAKE(run.job_count, take_jobs)},
    {"delay", 0, "TIME", "start them at least this far apart: 2s, 250ms", VERB(FILTER),
     .needs = "exec", TAKE(run.job_delay, take_time)},
    {"pipe", 0, "COMMAND...", "feed them all to it; remember them if it succeeds", VERB(FILTER),
     .traits = OPTION_TAKES_THE_REST},
    {"only-url", 'o', NULL, "print only the URL of each record", .verbs = SELECTING},
    {"max-count", 'm', "N", "stop after N of them", SELECTING, TAKE(run.max_count, take_max_count)},
    {"dry-run", 'n', NULL, "print them, but remember nothing", .verbs = SELECTING},
    {"invert", 'v', NULL, "print the other lines, and remember nothing", .verbs = SELECTING},
    {"coprocess", 0, NULL, "answer has, add, claim, done, release and forget",
     .verbs = VERB(FILTER)},

    {"input", 'i', "FILE", "read FILE, which may be compressed or an archive", STREAMS,
     OPTION_ADDS_UP, TAKE(inputs, take_another),
     .heading = "Input (repeat --json, --column or --field to compare on several)"},
    {"json", 0, "PATH", "compare this JSON value, such as request.endpoint", STREAMS,
     OPTION_ADDS_UP, .source = KEY_JSON},
    {"column", 0, "NAME|N", "compare this CSV or TSV column", STREAMS, OPTION_ADDS_UP,
     .source = KEY_COLUMN},
    {"field", 0, "N", "compare this blank-separated field; -1 is the last", STREAMS, OPTION_ADDS_UP,
     .source = KEY_FIELD},
    {"sitemap", 0, "[=LIST]", "read a sitemap or feed; LIST: lastmod, id, enclosure", STREAMS,
     OPTION_ADDS_UP, .source = KEY_SITEMAP},
    {"delimiter", 'd', "CHAR", "the separator for --column or --field", STREAMS,
     TAKE(run.input.key.delimiter, take_delimiter)},
    {"null", 'z', NULL, "records end in NUL", STREAMS, FIELD(run.input.null_terminated)},
    {"raw", 0, NULL, "exact bytes: no trimming or decoding", STREAMS, FIELD(run.input.raw)},
    {"rejects", 0, "FILE", "append the records that are errors to FILE", STREAMS,
     FIELD(run.input.rejects_path)},

    {"sites", 0, "LIST", "handle only these, and their subdomains", STREAMS, OPTION_ADDS_UP,
     TAKE(wanted_sites, take_another),
     .heading = "Sites (a LIST is names with commas between them, or @FILE)"},
    {"skip-sites", 0, "LIST", "handle all but these", STREAMS, OPTION_ADDS_UP,
     TAKE(skipped_sites, take_another)},
    {"part", 0, "K/N", "handle only the sites in part K of N", STREAMS, TAKE(sites, take_part)},
    {"site-jobs", 0, "N", "with --exec: at most N at once for one site", VERB(FILTER),
     .needs = "exec", TAKE(run.site_job_count, take_jobs)},
    {"site-delay", 0, "TIME", "with --exec: starts on one site this far apart", VERB(FILTER),
     .needs = "exec", TAKE(run.site_delay, take_time)},

    {"normalize", 0, "[=RULES]", "treat the spellings of one URL as the same",
     SETTING(normal_form, take_normalize), .heading = "Settings, which a new filter keeps"},
    {"ignore-param", 0, "NAME", "leave this query parameter out; NAME may end in *",
     SETTING(ignored_params, take_ignore_param), .traits = OPTION_ADDS_UP},
    {"window", 0, "TIME", "remember a URL this long: 90s, 12h, 7d (forever)",
     SETTING(window, take_window)},
    {"capacity", 0, "N", "needed only above the item limit that info shows", ALL,
     .ignored_by = ~CREATING, TAKE(requested.settings.capacity, take_capacity)},
    {"error-rate", 0, "P", "false-positive rate: new URLs dropped as seen (1e-6)",
     SETTING(error_rate, take_error_rate)},
    {"scheme", 0, "NAME", "blocked, or simplehash to share a Python crawler's bits", ALL,
     .ignored_by = VERB(LIST), TAKE(requested.settings.scheme, take_scheme)},
    {"bits", 0, "N", "simplehash: 2^N bits (25)", SETTING(bits, take_bits)},
    {"seeds", 0, "LIST", "simplehash: its seeds (5,7,11,13,31,37,61)", SETTING(seeds, take_seeds)},

    {"timeout", 0, "TIME", "keep trying a lost server this long (30s)", ALL,
     TAKE(timeout, take_time), .heading = "Connection"},
    {"wait", 0, "N", "print only once N replicas have acknowledged", ALL, OPTION_REDIS_ONLY,
     .ignored_by = READING, TAKE(replica_count, take_wait)},
    {"cacert", 0, "FILE", "TLS: the CA to trust (the system's)", ALL, OPTION_REDIS_ONLY,
     FIELD(tls.authority)},
    {"cert", 0, "FILE", "TLS: the client certificate", ALL, OPTION_REDIS_ONLY,
     FIELD(tls.certificate)},
    {"cert-key", 0, "FILE", "TLS: its key", ALL, OPTION_REDIS_ONLY, .needs = "cert",
     FIELD(tls.key)},
    {"insecure", 0, NULL, "TLS: do not check the server's certificate", ALL, OPTION_REDIS_ONLY,
     FIELD(tls.is_insecure)},

    {"memory", 0, "SIZE", "use at most this; more speeds up a large filter (256M)", ALL,
     TAKE(run.memory, take_memory), .heading = "Other"},
    {"stats", 0, "FORM", "closing counts as text, json or none", ALL,
     .ignored_by = ~(STREAMS | VERB(INFO) | VERB(MERGE)), TAKE(stats, take_stats)},
    {"stats-file", 0, "FILE", "write them to FILE as JSON, even after a failure", STREAMS,
     FIELD(stats_path)},
    {"quiet", 'q', NULL, "no counts or progress; for contains, no lines", ALL, FIELD(is_quiet)},
    {"yes", 0, NULL, "confirm drop", VERB(DROP), FIELD(is_confirmed)},
    {"repair", 0, NULL, "for check: discard the bad parts, and keep the rest", VERB(CHECK),
     FIELD(repairs)},
    {"help", 'h', NULL, "show this help", ALL, FIELD(wants_help)},
    {"version", 'V', NULL, "show the version", ALL, FIELD(wants_version)},
};

const size_t option_spec_count = COUNT_OF(option_specs);
_Static_assert(COUNT_OF(option_specs) <= MAX_OPTION_SPECS, "the parser has room for each");

#define HELP_COLUMN 25
#define HELP_WIDTH 80

static const char introduction[] =
    "Usage: bfdedup [COMMAND] [OPTION...] [ARGUMENT...]\n"
    "Prints new lines, and remembers them in a Bloom filter, in Redis or in a file.\n"
    "\n"
    "Examples:\n"
    "  In a pipe           crawler | bfdedup -k crawl >>new.txt\n"
    "  Fetch each once     bfdedup -l seen.bf -j8 --site-delay 1s urls --exec wget -x\n"
    "  From cron           bfdedup -l seen.bf --sitemap feed.xml --pipe mail root\n"
    "  From a program      bfdedup --coprocess, or in Python: import bfdedup\n"
    "  Just this once      bfdedup --temp --normalize urls.txt.gz\n"
    "\n"
    "A line is remembered once it is printed, even if the next program then fails.\n"
    "So a bare pipe is enough to tidy or collect a list. When each URL must get its\n"
    "work done, use --exec or --pipe: what fails comes again in the next run. Give\n"
    "either one last, since all that follows it is the command.\n";

static void print_option(const struct option_spec *spec) {
    if (spec->heading) {
        printf("\n%s:\n", spec->heading);
    }
    int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("  ");
    width += printf("--%s%s%s", spec->name, option_needs_value(spec) ? " " : "",
                    spec->value ? spec->value : "");
    printf("%*s%s\n", HELP_COLUMN - width, "", spec->help);
}

static void print_rules(void) {
    printf("\nRULES for --normalize, with commas between them; default is the next four:");
    size_t width = HELP_WIDTH;
    for (size_t i = 0; normal_rule_name(i); i++) {
        if (width + 1 + strlen(normal_rule_name(i)) > HELP_WIDTH) {
            width = (size_t)printf("\n ");
        }
        width += (size_t)printf(" %s", normal_rule_name(i));
    }
    printf("\n");
}

// The bash completion reads the commands, options and rules from this text.
void help_print(const struct options *options) {
    if (!options->wants_help) {
        puts("bfdedup " BFDEDUP_VERSION);
        return;
    }
    printf("%s\nCommands:\n", introduction);
    for (size_t i = 0; i < VERB_COUNT; i++) {
        int width = printf("  %s %s", verb_specs[i].name, verb_specs[i].operands);
        printf("%*s%s\n", HELP_COLUMN - width, "", verb_specs[i].help);
    }
    for (size_t i = 0; i < option_spec_count; i++) {
        print_option(&option_specs[i]);
    }
    print_rules();
    printf("\nExit status: 0 done, 1 contains found none, 2 failed, 3 some lines failed.\n"
           "More in bfdedup(1) and bfdedup-guide(7).\n");
}
