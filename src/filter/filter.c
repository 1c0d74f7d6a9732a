#include "filter/filter.h"

#include "base/units.h"
#include "filter/create.h"
#include "filter/upgrade.h"
#include "filter/verify.h"

#include <inttypes.h>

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
    settings->format = FORMAT_VERSION;
    settings->keeps_feeds_apart = true;
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        settings->capacity = 0;
        settings->shard_count = 1;
        settings->bits = settings->bits ? settings->bits : SIMPLEHASH_DEFAULT_BITS;
        settings->seeds = settings->seeds.count ? settings->seeds : SIMPLEHASH_DEFAULT_SEEDS;
    } else {
        settings->capacity = settings->capacity ? settings->capacity : DEFAULT_CAPACITY;
        settings->error_rate = settings->error_rate > 0 ? settings->error_rate : DEFAULT_ERROR_RATE;
        settings->shard_count = shard_count_for(settings);
        settings->key_bits = key_bits_for(settings);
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

// Fails, with both values, on the first setting that contradicts the filter.
static bool requested_check(const struct requested_settings *requested,
                            const struct settings *stored, const char *filter,
                            struct error *error) {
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
        if (!is_given[setting] || agree(given, stored, setting, filter, error)) {
            continue;
        }
        // The first run that opened someone's bitmap stored these on trust.
        if (setting == BITS || setting == SEEDS) {
            error_append(error, ". To undo a wrong setting and keep a bitmap in Redis, RENAME its "
                                "key, drop the filter, and RENAME the key back; see \"Wrong seeds "
                                "or bits\" in bfdedup-guide(7)");
        }
        return false;
    }
    return true;
}

// Each lost race for the name means that someone else has made or dropped the filter.
#define MAX_OPEN_ATTEMPTS 5

bool filter_begin(struct filter *filter, uint64_t size, bool *is_ours, struct error *error) {
    struct server_config config;
    if (!store_read_config(filter->store, &config, error)) {
        return false;
    }
    if (config.has_limit && size > config.free_size) {
        return fail(error,
                    "cannot create %s: it needs %s of memory, and maxmemory leaves %s; "
                    "raise maxmemory",
                    filter->store->description, size_text(size).text,
                    size_text(config.free_size).text);
    }
    return store_write_root(filter->store, &filter->settings, is_ours, error);
}

bool filter_publish(struct filter *filter, struct error *error) {
    // What an older release began may have heads of any format.
    filter->settings.state = is_upgrade_due(&filter->settings) ? FILTER_UPGRADING : FILTER_READY;
    filter->settings.format = FORMAT_VERSION;
    return store_write_root(filter->store, &filter->settings, &filter->exists, error);
}

static struct engine *open_engine(const struct filter *filter, bool writes, struct error *error) {
    struct owner owner = owner_of_this_process(writes && !filter->store->is_scratch);
    return engine_open(&(struct engine_options){filter->store, &filter->settings, &owner, writes,
                                                filter_may_lack_journal(filter), filter->is_bare},
                       error);
}

// A filter that is seen to be damaged is left as it is.
static bool upgrade(struct filter *filter, struct error *error) {
    struct engine *engine = open_engine(filter, false, error);
    bool ok = engine && verify_ends(engine_cache(engine), error);
    engine_close(engine);
    return ok && upgrade_begin(filter->store, &filter->settings, error) &&
           upgrade_finish(filter->store, &filter->settings, error);
}

struct engine *filter_start_engine(struct filter *filter, bool writes, struct error *error) {
    bool ok = !writes || !is_upgrade_due(&filter->settings) || upgrade(filter, error);
    return ok ? open_engine(filter, writes, error) : NULL;
}

// Every process that meets a half-made filter does this, so a creator that dies holds up nobody.
static bool finish_creating(struct filter *filter, struct error *error) {
    struct store *store = filter->store;
    if (create_shards(store, &filter->settings, error) &&
        create_journal(store, &filter->settings, &(struct totals){0}, error)) {
        return filter_publish(filter, error);
    }
    if (error->kind == ERROR_NO_ROOM || error->kind == ERROR_FATAL) {
        store_abandon(store);
    }
    if (error->kind == ERROR_NO_ROOM) {
        error->kind = ERROR_FATAL;
        error_append(error, "; %s was not made: make room", store->description);
    }
    return false;
}

static bool create(struct filter *filter, uint64_t size, struct error *error) {
    filter->settings.id = random_id();
    filter->settings.format = FORMAT_VERSION;
    filter->settings.state = FILTER_CREATING;
    filter->settings.created = clock_wall();
    bool is_ours = false;
    return filter_begin(filter, size, &is_ours, error) &&
           (!is_ours || finish_creating(filter, error));
}

bool filter_create(struct filter *filter, struct error *error) {
    return create(filter, bitmap_size(&filter->settings), error);
}

static bool advise(const struct filter *filter, const char *lead, const char *command,
                   struct error *error) {
    return filter->naming &&
           error_append(error, "%s: bfdedup %s %s", lead, command, filter->naming);
}

static bool fail_incomplete(const struct filter *filter, enum filter_state state,
                            struct error *error) {
    static const char *const jobs[] = {[FILTER_CREATING] = "its creation",
                                       [FILTER_IMPORTING] = "an import",
                                       [FILTER_DROPPING] = "a drop"};
    fail(error, "%s is incomplete: %s is under way, or was interrupted", filter->store->description,
         jobs[state]);
    return advise(filter, "; if so, clear it with", "drop --yes", error);
}

bool filter_fail_taken(const struct filter *filter, enum filter_state state, struct error *error) {
    if (state != FILTER_READY && state != FILTER_UPGRADING) {
        return fail_incomplete(filter, state, error);
    }
    return fail(error, "%s exists already, and is never overwritten", filter->store->description);
}

static bool open_stored(struct filter *filter, const struct requested_settings *requested,
                        enum access access, bool *is_decided, struct error *error) {
    struct store *store = filter->store;
    enum filter_state state = filter->settings.state;
    if (access == ACCESS_CREATE) {
        return filter_fail_taken(filter, state, error);
    }
    if (state == FILTER_IMPORTING || state == FILTER_DROPPING) {
        return fail_incomplete(filter, state, error);
    }
    if (!requested_check(requested, &filter->settings, store->description, error)) {
        return false;
    }
    if (state == FILTER_CREATING && access != ACCESS_WRITE_OR_CREATE) {
        *is_decided = true;
        return true;
    }
    filter->exists = state != FILTER_CREATING;
    return filter->exists || finish_creating(filter, error);
}

static bool check_bitmap(const struct filter *filter, const struct requested_settings *requested,
                         uint64_t size, struct error *error) {
    const struct store *store = filter->store;
    if (requested->settings.scheme != SCHEME_SIMPLEHASH) {
        return fail(error,
                    "cannot open %s: the key holds a plain string; if that is a bitmap of the "
                    "Python script, add --scheme simplehash, or else choose another --key",
                    store->description);
    }
    return size <= bitmap_size(&filter->settings) ||
           fail(error, "%s is a bitmap of %" PRIu64 " bytes, but --bits %u makes one of %zu",
                store->description, size, filter->settings.bits, bitmap_size(&filter->settings));
}

static bool open_new(struct filter *filter, const struct requested_settings *requested,
                     enum access access, const struct finding *finding, bool *is_decided,
                     struct error *error) {
    struct settings *settings = &filter->settings;
    bool has_bitmap = finding->kind == FOUND_BITMAP;
    if (!requested_for_new_filter(requested, settings, error) ||
        (has_bitmap && !check_bitmap(filter, requested, finding->bitmap_size, error))) {
        return false;
    }
    if (has_bitmap && access == ACCESS_CREATE) {
        return filter_fail_taken(filter, FILTER_READY, error);
    }
    *is_decided = access == ACCESS_READ || (access == ACCESS_WRITE && !has_bitmap);
    if (*is_decided) {
        filter->exists = filter->is_bare = has_bitmap;
        return true;
    }
    return create(filter, bitmap_size(settings) - finding->bitmap_size, error);
}

bool filter_open(struct filter *filter, const struct requested_settings *requested,
                 enum access access, struct error *error) {
    for (int attempt = 0; attempt < MAX_OPEN_ATTEMPTS; attempt++) {
        struct finding finding;
        bool is_decided = false;
        if (!store_find(filter->store, &finding, error)) {
            return false;
        }
        filter->settings = finding.settings;
        if (!(finding.kind == FOUND_FILTER
                  ? open_stored(filter, requested, access, &is_decided, error)
                  : open_new(filter, requested, access, &finding, &is_decided, error))) {
            return false;
        }
        if (is_decided || filter->exists) {
            return true;
        }
    }
    return fail(error, "cannot create %s: something else is in its place",
                filter->store->description);
}

bool filter_explain(const struct filter *filter, struct error *error) {
    struct error cause = *error;
    if (cause.kind == ERROR_DAMAGED) {
        fail(error, "%s is damaged: %s", filter->store->description, cause.message);
        // Without its settings, nothing of a filter can be understood.
        return filter->exists
                   ? advise(filter, ". To keep all that is whole, run", "check --repair", error)
                   : advise(filter, ". To import a backup or start afresh, first clear it with",
                            "drop --yes", error);
    }
    if (cause.kind == ERROR_NO_ROOM) {
        return fail(error, "%s; nothing is lost: make room, and run the input again",
                    cause.message);
    }
    return false;
}
