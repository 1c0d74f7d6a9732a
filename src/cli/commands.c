// The commands that work on a filter as a whole: create, list, drop, export, import, merge, check
// and info.
#include "cli/commands.h"

#include "base/units.h"
#include "cli/stream.h"
#include "filter/check.h"
#include "filter/copy.h"
#include "filter/merge.h"
#include "filter/stats.h"
#include "run/state.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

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

static bool send_to_output(int fd, const struct observer *observer, struct error *error) {
    static char piece[256 * KIB];
    ssize_t size;
    for (uint64_t done = 0; (size = read_all_at(fd, piece, sizeof piece, done)) > 0;
         done += (uint64_t)size) {
        if (!observer_check(observer, error) ||
            (!write_all(STDOUT_FILENO, piece, (size_t)size) && !fail_output(error))) {
            return false;
        }
    }
    return size == 0 || fail_errno(error, "cannot read a scratch file");
}

// An export is not written from its start to its end, so one for a pipe is made in a scratch file.
static bool command_export(struct session *session, struct error *error) {
    const char *path = session->options.copy_path;
    bool is_piped = strcmp(path, "-") == 0;
    if (is_piped && isatty(STDOUT_FILENO)) {
        return fail(error, "an export is not text; send it to a file or a pipe");
    }
    if (!open_existing(&session->filter, &session->options, error)) {
        return false;
    }
    int fd = is_piped ? open_scratch_file() : -1;
    if (is_piped && fd < 0) {
        return fail_errno(error, "cannot create a scratch file in $TMPDIR");
    }
    uint64_t id = session->filter.settings.id;
    struct filter file = {.store = is_piped ? local_store_on(fd, "in $TMPDIR", id, &session->retry)
                                            : local_store_export(path, id, &session->retry)};
    bool ok = filter_copy(&session->filter, &file, error) &&
              (!is_piped || send_to_output(fd, &session->observer, error));
    store_close(file.store);
    if (is_piped) {
        close(fd);
    }
    return ok;
}

// A file to import or merge, which may be compressed, or be standard input.
struct source {
    int fd;
    struct filter filter;
};

// It must be closed even if this fails.
static bool source_open(struct source *source, const char *path, struct session *session,
                        struct error *error) {
    bool is_piped = strcmp(path, "-") == 0;
    source->fd = reader_spool(path, &session->observer, error);
    if (source->fd < 0) {
        return false;
    }
    struct store *store = source->filter.store =
        local_store_on(source->fd, is_piped ? "on standard input" : path, 0, &session->retry);
    if (!open_existing(&source->filter, &session->options, error)) {
        return filter_explain(&source->filter, error);
    }
    if (is_piped || stat(path, &store->file_status) != 0) {
        store->file_status = (struct stat){0};
    }
    return true;
}

static void source_close(struct source *source) {
    if (source->filter.store) {
        store_close(source->filter.store);
        close(source->fd);
    }
}

static bool command_import(struct session *session, struct error *error) {
    struct source source = {0};
    bool ok = source_open(&source, session->options.copy_path, session, error) &&
              filter_copy(&source.filter, &session->filter, error) &&
              warn_of_settings(session, error);
    source_close(&source);
    return ok;
}

// Nothing is written unless every source suits the target; or the first, if that is to be made.
static bool open_merge_target(struct session *session, struct source *sources, size_t count,
                              struct error *error) {
    struct filter *target = &session->filter;
    for (int attempt = 0; attempt < 2; attempt++) {
        // Someone else has begun the filter by the second attempt, and may need help to finish it.
        enum access access = attempt == 0 ? ACCESS_WRITE : ACCESS_WRITE_OR_CREATE;
        bool ok = filter_open(target, &session->options.requested, access, error);
        const struct filter *model = target->exists ? target : &sources->filter;
        for (size_t i = 0; ok && i < count; i++) {
            ok = merge_check_source(&sources[i].filter, &model->settings, error);
        }
        if (!ok || target->exists || session->options.must_exist) {
            return ok && (target->exists || fail_missing(target, error));
        }
        target->settings = model->settings;
        target->store->file_status = model->store->file_status;
        if (!filter_create(target, error) || target->exists) {
            return target->exists && warn_of_settings(session, error);
        }
    }
    return filter_fail_taken(target, FILTER_CREATING, error);
}

static bool command_merge(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    struct source *sources = allocate(options->merged_count, sizeof *sources);
    bool ok = true;
    for (size_t i = 0; ok && i < options->merged_count; i++) {
        ok = source_open(&sources[i], options->merged_paths[i], session, error);
    }
    ok = ok && open_merge_target(session, sources, options->merged_count, error);
    uint64_t count = 0;
    for (size_t i = 0; i < options->merged_count; i++) {
        ok = ok && merge_filter(&sources[i].filter, &session->filter, &count, error);
        source_close(&sources[i]);
    }
    free(sources);
    if (ok && !options->is_quiet && options->stats == STATS_JSON) {
        fprintf(stderr, "{\"added\":%" PRIu64 "}\n", count);
    } else if (ok && !options->is_quiet && options->stats == STATS_TEXT) {
        report_message("%" PRIu64 " %s added", count, count == 1 ? "URL" : "URLs");
    }
    return ok;
}

static bool command_check(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    struct filter *filter = &session->filter;
    const char *name = filter->store->description;
    struct check check;
    if (!open_existing(filter, options, error) ||
        !filter_check(filter, options->repairs, &check, error)) {
        return false;
    }
    if (check.bad_count > 0 && !options->repairs) {
        return fail_as(error, ERROR_DAMAGED, "%u %s bad", check.bad_count,
                       check.bad_count == 1 ? "part is" : "parts are");
    }
    if (check.bad_count > 0) {
        char count[48] = "nearly all";
        if (!check.has_lost_shards) {
            snprintf(count, sizeof count, "about %" PRIu64, check.lost_count);
        }
        report_message("%s is repaired; %s URLs will come again%s", name, count,
                       check.has_lost_journal
                           ? ". Its journal was lost, so the latest URLs will too, and those that "
                             "were forgotten lately may be seen again"
                           : "");
    } else if (!options->is_quiet && check.lacks_checksums) {
        report_message("%s has all its parts, but %s has no checksums of its own", name,
                       filter->settings.scheme == SCHEME_BLOCKED ? "its older format"
                                                                 : "its bitmap");
    } else if (!options->is_quiet) {
        report_message("%s is whole: %s verified", name, size_text(check.size).text);
    }
    return true;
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
        print_value(is_json, NULL, "capacity", "%" PRIu64, settings->capacity);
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
        print_value(is_json, "item limit:", "grows_at", "%" PRIu64, stats->item_limit);
        print_value(is_json, "shards:", "shards", "%u", settings->shard_count);
        print_value(is_json, "runs a lookup:", "layers", "%u", stats->most_parts);
        print_value(is_json, "forgotten:", "forgotten", "%" PRIu64, stats->forgotten_count);
    }
    print_value(is_json, "in flight:", "in_flight", "%" PRIu64, stats->claimed_count);
    print_value(is_json, "fill:", NULL, "%.3g%%", 100 * stats->fill);
    print_value(is_json, NULL, "fill", "%.4g", stats->fill);
    print_value(is_json, "present error rate:", "present_error_rate", is_json ? "%.3g" : "%.2g",
                stats->error_rate);
    print_value(is_json, "expected drops:", "expected_drops", is_json ? "%.3g" : "%.2g",
                stats->expected_drops);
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
    return warn_of_settings(session, error);
}

bool command_run(struct session *session, struct error *error) {
    static bool (*const commands[VERB_COUNT])(struct session *, struct error *) = {
        [VERB_CREATE] = command_create, [VERB_INFO] = command_info,
        [VERB_LIST] = command_list,     [VERB_DROP] = command_drop,
        [VERB_EXPORT] = command_export, [VERB_IMPORT] = command_import,
        [VERB_MERGE] = command_merge,   [VERB_CHECK] = command_check,
    };
    enum verb verb = session->options.verb;
    return is_stream_verb(verb) ? command_stream(session, error) : commands[verb](session, error);
}
