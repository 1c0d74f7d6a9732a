#include "cli/commands.h"

#include "cli/quote.h"
#include "filter/copy.h"
#include "store/local/store.h"
#include "store/redis/store.h"

#include <stdio.h>
#include <stdlib.h>

bool warn_of_settings(struct session *session, struct error *error) {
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

bool command_create(struct session *session, struct error *error) {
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
        struct buffer line = {0};
        quote_for_terminal(&line, name);
        puts(line.data);
        buffer_free(&line);
    }
    return true;
}

bool command_list(struct session *session, struct error *error) {
    if (!session->client) {
        return list_filter(session, session->filter.store, session->options.local, error);
    }
    struct buffer names = {0};
    bool ok = redis_store_list(session->filter.store, &names, error);
    for (size_t at = 0; ok && at < names.size; at += strlen(names.data + at) + 1) {
        struct store *store = redis_store_open(session->client, session->place.text,
                                               names.data + at, &session->retry);
        ok = list_filter(session, store, names.data + at, error);
        store_close(store);
    }
    buffer_free(&names);
    return ok;
}

bool command_drop(struct session *session, struct error *error) {
    struct filter *filter = &session->filter;
    if (!session->options.is_confirmed) {
        return fail(error, "drop deletes %s for good; add --yes to do so",
                    filter->store->description);
    }
    return filter_drop(filter, &session->options.requested, error) &&
           (filter->exists || fail_missing(filter, error));
}

bool command_export(struct session *session, struct error *error) {
    if (!session_open_existing(session, ACCESS_READ, error)) {
        return false;
    }
    // The export is renamed into place, which would replace a symbolic link itself.
    const char *path = words_in(&session->options.operands)[0];
    char *target = realpath(path, NULL);
    struct filter file = {.store =
                              local_store_export(target ? target : path,
                                                 session->filter.settings.id, &session->retry)};
    bool ok = filter_copy(&session->filter, &file, error);
    store_close(file.store);
    free(target);
    return ok;
}

bool command_import(struct session *session, struct error *error) {
    struct filter file = {
        .store = local_store_open(words_in(&session->options.operands)[0], false, &session->retry)};
    bool ok = (filter_open(&file, &session->options.requested, ACCESS_READ, error) ||
               filter_explain(&file, error)) &&
              (file.exists || fail_missing(&file, error)) &&
              filter_copy(&file, &session->filter, error) && warn_of_settings(session, error);
    store_close(file.store);
    return ok;
}
