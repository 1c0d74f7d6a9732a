// The commands that work on a filter as a whole: create, list, drop, export, import and info.
#include "cli/commands.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/report.h"
#include "filter/stats.h"
#include "key/normal.h"
#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

bool fail_missing(const struct filter *filter, struct error *error) {
    return fail(error, "%s does not exist", filter->store->description);
}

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
        report_message(&session->report,
                       "warning: with maxmemory-policy %s, Redis may evict parts of the filter; "
                       "use noeviction",
                       config.evicting_policy);
    }
    if (config.lacks_persistence) {
        report_message(&session->report, "warning: this Redis has no persistence (neither save nor "
                                         "appendonly), so a restart loses the filter");
    }
    return true;
}

static bool command_create(struct session *session, struct error *error) {
    return filter_open(&session->filter, &session->options.requested, ACCESS_CREATE, error) &&
           warn_of_settings(session, error);
}

// One that cannot be used is named on standard error, with the reason.
static bool list_filter(struct session *session, struct store *store, const char *name,
                        struct error *error) {
    struct filter filter = {.store = store};
    if (!filter_open(&filter, &(struct requested_settings){0}, ACCESS_READ, error)) {
        if (error->kind != ERROR_DAMAGED && error->kind != ERROR_FATAL) {
            return false;
        }
        filter_explain(&filter, error);
        report_notice(&session->report, error->message);
    } else if (filter.exists) {
        print_quoted("", quote_for_terminal, name, "\n");
    }
    return true;
}

static bool command_list(struct session *session, struct error *error) {
    if (!session->client) {
        return list_filter(session, session->filter.store, session->options.local, error);
    }
    struct buffer names = {0};
    bool ok = redis_store_list(session->filter.store, &names, error);
    for (size_t at = 0; ok && at < names.size; at += strlen(names.data + at) + 1) {
        struct store *store = redis_store_open(session->client, names.data + at, &session->retry);
        ok = list_filter(session, store, names.data + at, error);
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
    return filter_drop(filter, &session->options.requested, error) &&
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

// The values that both forms show as text.
struct texts {
    const char *name;
    struct buffer rules;
    struct buffer seeds;
    char created[32];
};

static uint64_t lifetime_read(const uint64_t *counts) {
    return counts[COUNTER_NEW] + counts[COUNTER_DUPLICATE] + counts[COUNTER_ERROR];
}

static void print_text(const struct settings *settings, const struct filter_stats *stats,
                       const struct texts *texts) {
    bool is_blocked = settings->scheme == SCHEME_BLOCKED;
    print_quoted("name:               ", quote_for_terminal, texts->name, "\n");
    printf("scheme:             %s\n", scheme_name(settings->scheme));
    printf("format:             %u\n", settings->format);
    if (texts->created[0]) {
        printf("created:            %s\n", texts->created);
    }
    if (is_blocked) {
        printf("capacity:           %" PRIu64 "\n", settings->capacity);
        printf("error rate:         %g\n", settings->error_rate);
        printf("window:             %s\n",
               settings->window ? duration_text(settings->window).text : "forever");
    } else {
        printf("bits:               %u\n", settings->bits);
        printf("seeds:              %s\n", texts->seeds.data);
    }
    printf("normalize:          %s\n", texts->rules.data);
    if (normal_rules_revision(settings->normal_form) > 0) {
        printf("rules' revision:    %u\n", normal_rules_revision(settings->normal_form));
    }
    if (settings->ignored_params[0]) {
        print_quoted("ignored parameters: ", quote_for_terminal, settings->ignored_params, "\n");
    }
    printf("items:              %" PRIu64 "%s\n", stats->item_count,
           is_blocked ? "" : " (estimated)");
    if (is_blocked) {
        printf("grows at:           %" PRIu64 "\n", stats->room);
        printf("shards:             %u\n", settings->shard_count);
        printf("layers:             %u\n", stats->most_layers);
        printf("forgotten:          %" PRIu64 "\n", stats->forgotten_count);
    }
    printf("in flight:          %" PRIu64 "\n", stats->claimed_count);
    printf("fill:               %.2f%%\n", 100 * stats->fill);
    printf("present error rate: %.2g\n", stats->error_rate);
    printf("memory:             %s\n", size_text(stats->size).text);
    const uint64_t *counts = stats->totals.counts;
    printf("lifetime:           %" PRIu64 " read, %" PRIu64 " new, %" PRIu64 " duplicate, %" PRIu64
           " errors, %" PRIu64 " forgotten\n",
           lifetime_read(counts), counts[COUNTER_NEW], counts[COUNTER_DUPLICATE],
           counts[COUNTER_ERROR], counts[COUNTER_FORGOTTEN]);
    if (!is_blocked) {
        printf("warning:            %s\n", simplehash_warning);
    }
}

static void print_json_params(const struct settings *settings) {
    char names[IGNORED_PARAMS_SIZE];
    memcpy(names, settings->ignored_params, sizeof names);
    printf(",\"normalize_revision\":%u,\"ignored_params\":[",
           normal_rules_revision(settings->normal_form));
    for (char *rest = names[0] ? names : NULL; rest;) {
        const char *name = strsep(&rest, "&");
        print_quoted("", quote_for_json, name, rest ? "," : "");
    }
    printf("]");
}

static void print_json(const struct settings *settings, const struct filter_stats *stats,
                       const struct texts *texts) {
    print_quoted("{\"name\":", quote_for_json, texts->name, ",");
    printf("\"scheme\":\"%s\",\"format\":%u", scheme_name(settings->scheme), settings->format);
    if (texts->created[0]) {
        printf(",\"created\":\"%s\"", texts->created);
    }
    if (settings->scheme == SCHEME_BLOCKED) {
        printf(",\"capacity\":%" PRIu64 ",\"error_rate\":%.12g,\"window_seconds\":%.12g"
               ",\"grows_at\":%" PRIu64 ",\"shards\":%u,\"layers\":%u,\"forgotten\":%" PRIu64,
               settings->capacity, settings->error_rate, (double)settings->window / SECOND,
               stats->room, settings->shard_count, stats->most_layers, stats->forgotten_count);
    } else {
        printf(",\"bits\":%u,\"seeds\":[%s],\"warning\":\"%s\"", settings->bits, texts->seeds.data,
               simplehash_warning);
    }
    print_json_params(settings);
    printf(",\"normalize\":\"%s\",\"items\":%" PRIu64 ",\"in_flight\":%" PRIu64
           ",\"fill\":%.4g,\"present_error_rate\":%.3g,\"memory_bytes\":%" PRIu64,
           texts->rules.data, stats->item_count, stats->claimed_count, stats->fill,
           stats->error_rate, stats->size);
    const uint64_t *counts = stats->totals.counts;
    printf(",\"lifetime\":{\"read\":%" PRIu64 ",\"new\":%" PRIu64 ",\"duplicate\":%" PRIu64
           ",\"error\":%" PRIu64 ",\"forgotten\":%" PRIu64 "}}\n",
           lifetime_read(counts), counts[COUNTER_NEW], counts[COUNTER_DUPLICATE],
           counts[COUNTER_ERROR], counts[COUNTER_FORGOTTEN]);
}

static bool command_info(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    struct filter_stats stats;
    if (!open_existing(&session->filter, &session->options, error) ||
        !stats_read(&session->filter, &stats, error)) {
        return false;
    }
    const struct settings *settings = &session->filter.settings;
    struct texts texts = {.name = options->local ? options->local : options->key};
    normal_rules_format(settings->normal_form, &texts.rules);
    seeds_format(&settings->seeds, &texts.seeds);
    struct tm created;
    if (!session->filter.is_bare && gmtime_r(&(time_t){settings->created / SECOND}, &created)) {
        strftime(texts.created, sizeof texts.created, "%Y-%m-%dT%H:%M:%SZ", &created);
    }
    (options->stats == STATS_JSON ? print_json : print_text)(settings, &stats, &texts);
    buffer_free(&texts.rules);
    buffer_free(&texts.seeds);
    fflush(stdout);
    if (stats.altered_count > 0) {
        report_message(&session->report,
                       "warning: the bits of %u of the filter's layers do not fit their number of "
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
    return is_stream_verb(verb) ? command_stream(session, error) : commands[verb](session, error);
}
