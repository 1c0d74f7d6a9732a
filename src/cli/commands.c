// The commands that work on a filter as a whole: create, list, drop, export, import and info.
#include "cli/commands.h"

#include "base/units.h"
#include "cli/stream.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static bool open_existing(struct filter *filter, const struct options *options,
                          struct error *error) {
    return filter_open(filter, &options->requested, ACCESS_READ, error) &&
           (filter->exists || fail_missing(filter, error));
}

static void print_quoted(const char *before, void (*quote)(struct buffer *, const char *),
                         const char *text, const char *after) {
    struct buffer quoted = {0};
    quote(&quoted, text);
    printf("%s%s%s", before, quoted.data, after);
    buffer_free(&quoted);
}

// Warns of server settings under which a filter can vanish, where the server tells them.
static bool warn_of_settings(struct session *session, struct error *error) {
    struct server_config config;
    if (!store_read_config(session->filter.store, &config, error)) {
        return false;
    }
    if (config.evicting_policy[0]) {
        report_message("warning: with maxmemory-policy %s, Redis may evict parts of the filter; "
                       "use noeviction",
                       config.evicting_policy);
    }
    if (config.lacks_persistence) {
        report_message("warning: this Redis has no persistence (neither save nor "
                       "appendonly), so a restart loses the filter");
    }
    return true;
}

static bool command_create(struct session *session, struct error *error) {
    return filter_open(&session->filter, &session->options.requested, ACCESS_CREATE, error) &&
           warn_of_settings(session, error);
}

// One that cannot be used is named on standard error, with the reason.
static bool list_filter(struct store *store, const char *name, struct error *error) {
    struct filter filter = {.store = store};
    if (!filter_open(&filter, &(struct requested_settings){0}, ACCESS_READ, error)) {
        if (error->kind != ERROR_DAMAGED && error->kind != ERROR_FATAL) {
            return false;
        }
        filter_explain(&filter, error);
        report_message("%s", error->message);
    } else if (filter.exists) {
        print_quoted("", quote_for_terminal, name, "\n");
    }
    return true;
}

static bool command_list(struct session *session, struct error *error) {
    if (!session->client) {
        return list_filter(session->filter.store, session->options.local, error);
    }
    struct buffer names = {0};
    bool ok = redis_store_list(session->filter.store, &names, error);
    for (size_t at = 0; ok && at < names.size; at += strlen(names.data + at) + 1) {
        struct store *store = redis_store_open(session->client, names.data + at, &session->retry);
        ok = list_filter(store, names.data + at, error);
        store_close(store);
    }
    buffer_free(&names);
    return ok;
}

static bool command_drop(struct session *session, struct error *error) {
    struct filter *filter = &session->filter;
    if (!session->options.is_confirmed) {
        return fail(error, "drop deletes %s for good; add --yes to do so",
                    filter->store->description);
    }
    bool takes_bitmap = session->options.requested.settings.scheme == SCHEME_SIMPLEHASH;
    return store_drop(filter->store, takes_bitmap, &filter->exists, error) &&
           (filter->exists || fail_missing(filter, error));
}

static bool command_export(struct session *session, struct error *error) {
    if (!open_existing(&session->filter, &session->options, error)) {
        return false;
    }
    // The export is renamed into place, which would replace a symbolic link itself.
    char *target = realpath(session->options.copy_path, NULL);
    const char *path = target ? target : session->options.copy_path;
    struct filter file = {0};
    file.store = local_store_export(path, session->filter.settings.id, &session->retry);
    bool ok = filter_copy(&session->filter, &file, error);
    store_close(file.store);
    free(target);
    return ok;
}

static bool command_import(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    struct filter file = {.store = local_store_open(options->copy_path, false, &session->retry)};
    bool ok = open_existing(&file, options, error) || filter_explain(&file, error);
    ok = ok && filter_copy(&file, &session->filter, error) && warn_of_settings(session, error);
    store_close(file.store);
    return ok;
}

static const char simplehash_warning[] =
    "simplehash loses URLs: with the script's seeds only the last 25 characters count, so URLs "
    "that end alike are taken for one and dropped. It never grows, and its real error rate is far "
    "above the one shown.";

// A line of text with this label, or a member of the JSON object with this key, after the first.
// One of the two is NULL for a value that only the other form has.
PRINTF_LIKE(4)
static void print_value(bool is_json, const char *label, const char *key, const char *format, ...) {
    if (is_json ? key : label) {
        printf(is_json ? ",\"%s\":" : "\n%-20s", is_json ? key : label);
        va_list args;
        va_start(args, format);
        vprintf(format, args);
        va_end(args);
    }
}

static void print_ignored_params(bool is_json, const char *params) {
    if (!is_json) {
        print_quoted(params[0] ? "\nignored parameters: " : "", quote_for_terminal, params, "");
        return;
    }
    char names[IGNORED_PARAMS_SIZE];
    memcpy(names, params, sizeof names);
    printf(",\"ignored_params\":[");
    for (char *rest = names[0] ? names : NULL; rest;) {
        const char *name = strsep(&rest, "&");
        print_quoted("", quote_for_json, name, rest ? "," : "");
    }
    printf("]");
}

static void print_settings(bool is_json, const struct filter *filter) {
    const struct settings *settings = &filter->settings;
    print_value(is_json, "scheme:", "scheme", is_json ? "\"%s\"" : "%s",
                scheme_name(settings->scheme));
    print_value(is_json, "format:", "format", "%u", settings->format);
    struct tm created;
    if (!filter->is_bare && gmtime_r(&(time_t){settings->created / SECOND}, &created)) {
        char date[32];
        strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", &created);
        print_value(is_json, "created:", "created", is_json ? "\"%s\"" : "%s", date);
    }
    struct buffer text = {0};
    if (settings->scheme == SCHEME_BLOCKED) {
        print_value(is_json, "capacity:", "capacity", "%" PRIu64, settings->capacity);
        print_value(is_json, "error rate:", "error_rate", "%.12g", settings->error_rate);
        print_value(is_json, "window:", NULL, "%s",
                    settings->window ? duration_text(settings->window).text : "forever");
        print_value(is_json, NULL, "window_seconds", "%.12g", (double)settings->window / SECOND);
    } else {
        print_value(is_json, "bits:", "bits", "%u", settings->bits);
        seeds_format(&settings->seeds, &text);
        print_value(is_json, "seeds:", "seeds", is_json ? "[%s]" : "%s", text.data);
    }
    text.size = 0;
    normal_rules_format(settings->normal_form, &text);
    print_value(is_json, "normalize:", "normalize", is_json ? "\"%s\"" : "%s", text.data);
    buffer_free(&text);
    unsigned revision = normal_rules_revision(settings->normal_form);
    print_value(is_json, revision ? "rules' revision:" : NULL, "normalize_revision", "%u",
                revision);
    print_ignored_params(is_json, settings->ignored_params);
}

static void print_stats(bool is_json, const struct settings *settings,
                        const struct filter_stats *stats) {
    bool is_blocked = settings->scheme == SCHEME_BLOCKED;
    print_value(is_json, "items:", "items", "%" PRIu64 "%s", stats->item_count,
                is_blocked || is_json ? "" : " (estimated)");
    if (is_blocked) {
        print_value(is_json, "grows at:", "grows_at", "%" PRIu64, stats->room);
        print_value(is_json, "shards:", "shards", "%u", settings->shard_count);
        print_value(is_json, "layers:", "layers", "%u", stats->most_layers);
        print_value(is_json, "forgotten:", "forgotten", "%" PRIu64, stats->forgotten_count);
    }
    print_value(is_json, "in flight:", "in_flight", "%" PRIu64, stats->claimed_count);
    print_value(is_json, "fill:", NULL, "%.2f%%", 100 * stats->fill);
    print_value(is_json, NULL, "fill", "%.4g", stats->fill);
    print_value(is_json, "present error rate:", "present_error_rate", is_json ? "%.3g" : "%.2g",
                stats->error_rate);
    print_value(is_json, "memory:", NULL, "%s", size_text(stats->size).text);
    print_value(is_json, NULL, "memory_bytes", "%" PRIu64, stats->size);
    const uint64_t *counts = stats->totals.counts;
    print_value(is_json, "lifetime:", "lifetime",
                is_json ? "{\"read\":%" PRIu64 ",\"new\":%" PRIu64 ",\"duplicate\":%" PRIu64
                          ",\"error\":%" PRIu64 ",\"forgotten\":%" PRIu64 "}"
                        : "%" PRIu64 " read, %" PRIu64 " new, %" PRIu64 " duplicate, %" PRIu64
                          " errors, %" PRIu64 " forgotten",
                counts[COUNTER_NEW] + counts[COUNTER_DUPLICATE] + counts[COUNTER_ERROR],
                counts[COUNTER_NEW], counts[COUNTER_DUPLICATE], counts[COUNTER_ERROR],
                counts[COUNTER_FORGOTTEN]);
    if (!is_blocked) {
        print_value(is_json, "warning:", "warning", is_json ? "\"%s\"" : "%s", simplehash_warning);
    }
}

static bool command_info(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    struct filter_stats stats;
    if (!open_existing(&session->filter, options, error) ||
        !stats_read(&session->filter, &stats, error)) {
        return false;
    }
    bool is_json = options->stats == STATS_JSON;
    print_quoted(is_json ? "{\"name\":" : "name:               ",
                 is_json ? quote_for_json : quote_for_terminal,
                 options->local ? options->local : options->key, "");
    print_settings(is_json, &session->filter);
    print_stats(is_json, &session->filter.settings, &stats);
    puts(is_json ? "}" : "");
    fflush(stdout);
    if (stats.altered_count > 0) {
        report_message("warning: the bits of %u of the filter's layers do not fit their number of "
                       "URLs, so something else has written to them; import a backup",
                       stats.altered_count);
    }
    return warn_of_settings(session, error);
}

bool command_run(struct session *session, struct error *error) {
    static bool (*const commands[VERB_COUNT])(struct session *, struct error *) = {
        [VERB_CREATE] = command_create, [VERB_INFO] = command_info,
        [VERB_LIST] = command_list,     [VERB_DROP] = command_drop,
        [VERB_EXPORT] = command_export, [VERB_IMPORT] = command_import,
    };
    enum verb verb = session->options.verb;
    const char *path = session->options.copy_path;
    if (verb == VERB_MERGE || verb == VERB_CHECK || (path && strcmp(path, "-") == 0)) {
        return fail(error, "%s%s is not available yet", verb_specs[verb].name, path ? " -" : "");
    }
    return is_stream_verb(verb) ? command_stream(session, error) : commands[verb](session, error);
}
