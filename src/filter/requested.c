#include "filter/requested.h"

#include "base/clock.h"
#include "base/codec.h"
#include "base/units.h"
#include "bloom/simplehash.h"
#include "bloom/sizing.h"
#include "key/normal_rules.h"

static bool suit_scheme(const struct settings *given, enum scheme scheme, struct error *error) {
    if (scheme == SCHEME_BLOCKED) {
        return (!given->bits && !given->seeds.count) ||
               fail(error, "--bits and --seeds go with --scheme simplehash, and this filter's "
                           "scheme is blocked");
    }
    if (given->window) {
        return fail(error, "--window cannot work with --scheme simplehash: its one bitmap does "
                           "not record when a bit was set");
    }
    return given->error_rate == 0 ||
           fail(error, "--error-rate cannot work with --scheme simplehash, which has a fixed size "
                       "and promises no rate");
}

bool requested_for_new_filter(const struct requested_settings *requested, struct settings *settings,
                              struct error *error) {
    *settings = requested->settings;
    settings->id = random_id();
    settings->format = FORMAT_VERSION;
    settings->state = FILTER_CREATING;
    settings->created = clock_wall();
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        settings->capacity = 0;
        settings->shard_count = 1;
        settings->bits = settings->bits ? settings->bits : SIMPLEHASH_DEFAULT_BITS;
        settings->seeds = settings->seeds.count ? settings->seeds : SIMPLEHASH_DEFAULT_SEEDS;
    } else {
        settings->capacity = settings->capacity ? settings->capacity : DEFAULT_CAPACITY;
        settings->error_rate = settings->error_rate > 0 ? settings->error_rate : DEFAULT_ERROR_RATE;
        settings->shard_count = sizing_shard_count(settings->capacity, settings->error_rate);
    }
    return suit_scheme(&requested->settings, settings->scheme, error);
}

enum setting {
    SCHEME,
    ERROR_RATE,
    WINDOW,
    NORMAL_FORM,
    IGNORED_PARAMS,
    BITS,
    SEEDS,
    SETTING_COUNT
};

// As the option that would ask for it. Two settings agree if they read the same.
static void describe(const struct settings *settings, enum setting setting, struct buffer *text) {
    switch (setting) {
    case SCHEME:
        buffer_printf(text, "--scheme %s", scheme_name(settings->scheme));
        break;
    case ERROR_RATE:
        buffer_printf(text, "--error-rate %.12g", settings->error_rate);
        break;
    case WINDOW:
        buffer_printf(text, "--window %s",
                      settings->window ? duration_text(settings->window).text : "forever");
        break;
    case NORMAL_FORM:
        buffer_printf(text, "--normalize=");
        normal_rules_format(settings->normal_form, text);
        break;
    case IGNORED_PARAMS:
        buffer_printf(text, "%s", settings->ignored_params[0] ? "" : "no --ignore-param");
        for (const char *name = settings->ignored_params; *name; name += *name == '&') {
            int size = (int)strcspn(name, "&");
            buffer_printf(text, "%s--ignore-param %.*s", text->size ? " " : "", size, name);
            name += size;
        }
        break;
    case BITS:
        buffer_printf(text, "--bits %u", settings->bits);
        break;
    default:
        buffer_printf(text, "--seeds ");
        seeds_format(&settings->seeds, text);
    }
}

static bool agree(const struct settings *given, const struct settings *stored, enum setting setting,
                  const char *filter, struct error *error) {
    struct buffer asked = {0};
    struct buffer has = {0};
    describe(given, setting, &asked);
    describe(stored, setting, &has);
    bool ok =
        strcmp(asked.data, has.data) == 0 ||
        fail(error, "%s has %s, but this run asks for %s; leave that out, or use another filter",
             filter, has.data, asked.data);
    buffer_free(&asked);
    buffer_free(&has);
    return ok;
}

bool requested_check(const struct requested_settings *requested, const struct settings *stored,
                     const char *filter, struct error *error) {
    const struct settings *given = &requested->settings;
    if ((requested->has_scheme && !agree(given, stored, SCHEME, filter, error)) ||
        !suit_scheme(given, stored->scheme, error)) {
        return false;
    }
    const bool is_given[SETTING_COUNT] = {
        [ERROR_RATE] = given->error_rate > 0,
        [WINDOW] = requested->has_window,
        [NORMAL_FORM] = requested->has_normal_form,
        [BITS] = given->bits > 0,
        [SEEDS] = given->seeds.count > 0,
        [IGNORED_PARAMS] = given->ignored_params[0] != 0,
    };
    for (enum setting setting = ERROR_RATE; setting < SETTING_COUNT; setting++) {
        if (is_given[setting] && !agree(given, stored, setting, filter, error)) {
            return false;
        }
    }
    return true;
}
