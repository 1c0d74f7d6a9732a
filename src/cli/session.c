#include "cli/session.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/signals.h"
#include "cli/parse.h"
#include "cli/quote.h"
#include "store/local/store.h"
#include "store/redis/store.h"

#include <stdio.h>

// A shorter wait after a signal is not worth a message, nor worth cutting short.
#define NOTICEABLE_WAIT (500 * MILLISECOND)

static bool parse_address(struct session *session, struct error *error) {
    const char *password = environment_value("BFDEDUP_PASSWORD");
    password = password ? password : environment_value("REDISCLI_AUTH");
    struct redis_address *address = &session->address;
    if (!redis_address_parse(session->options.redis, password, address, error)) {
        return false;
    }
    password = environment_value("BFDEDUP_SENTINEL_PASSWORD");
    if (password && !address->sentinel.password) {
        address->sentinel.password = copy_text(password, strlen(password));
        address->sentinel.is_ambient = true;
    }
    session->place = endpoint_name(&address->endpoints[0]);
    if (address->master_name) {
        snprintf(session->place.text, sizeof session->place.text, "master '%s'",
                 address->master_name);
    }
    return true;
}

// It names the filter, so that pasting it cannot delete another. An address may hold a password.
static void compose_drop_command(struct session *session) {
    const struct options *options = &session->options;
    struct buffer *command = &session->drop_command;
    buffer_printf(command, "bfdedup drop --yes %s ", options->local ? "--local" : "--key");
    quote_for_shell(command, options->local ? options->local : options->key);
    buffer_printf(command, "%s", options->redis && options->has_store_flag ? " --redis ..." : "");
    session->filter.drop_command = command->data;
}

static void notice(void *context, const char *message) {
    report_notice(&((struct session *)context)->report, message);
}

// One signal ends any wait, but for the one in which delivered lines are recorded.
static bool may_go_on(void *context) {
    struct session *session = context;
    report_tick(&session->report);
    int64_t since = signals_deferred_since();
    if (!signals_stop() || !since) {
        return !signals_stop();
    }
    if (!session->retry.failing_since && clock_steady() - since < NOTICEABLE_WAIT) {
        return true;
    }
    if (!signals_must_stop() && !session->has_explained_wait) {
        session->has_explained_wait = true;
        notice(session, "waiting for the store to note what was printed; "
                        "another signal ends the wait, and those lines may come again");
    }
    return !signals_must_stop();
}

bool session_begin(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    session->observer = (struct observer){notice, may_go_on, session};
    session->retry = (struct retry){.timeout = options->timeout, .observer = &session->observer};
    for (size_t i = 0; i < word_count(&options->warnings) && !options->is_quiet; i++) {
        report_message(&session->report, "warning: %s", words_in(&options->warnings)[i]);
    }
    if (options->is_temporary) {
        session->filter.store = local_store_scratch(&session->retry);
        return true;
    }
    compose_drop_command(session);
    if (options->local) {
        enum verb verb = options->verb;
        bool only_reads = verb == VERB_CONTAINS || verb == VERB_INFO || verb == VERB_LIST ||
                          verb == VERB_EXPORT || options->is_dry_run || options->is_inverted;
        session->filter.store = local_store_open(options->local, !only_reads, &session->retry);
        return true;
    }
    struct redis_options redis = {&session->address, options->tls, options->replica_count,
                                  retry_wait_policy(&session->retry)};
    if (!parse_address(session, error) || !(session->client = redis_open(&redis, error))) {
        return false;
    }
    session->filter.store =
        redis_store_open(session->client, session->place.text, options->key, &session->retry);
    return true;
}

void session_end(struct session *session) {
    if (session->filter.store) {
        store_close(session->filter.store);
    }
    if (session->client) {
        redis_close(session->client);
    }
    buffer_free(&session->drop_command);
    redis_address_free(&session->address);
    options_free(&session->options);
}

bool fail_missing(const struct filter *filter, struct error *error) {
    return fail(error, "%s does not exist", filter->store->description);
}

bool session_open_existing(struct session *session, enum access access, struct error *error) {
    return filter_open(&session->filter, &session->options.requested, access, error) &&
           (session->filter.exists || fail_missing(&session->filter, error));
}

void session_report_failure(struct session *session, struct error *error) {
    if (error->kind == ERROR_INTERRUPTED) {
        return;
    }
    if (session->filter.store) {
        filter_explain(&session->filter, error);
    }
    if (session->client && redis_is_absent(session->client)) {
        error_append(error, "; start Redis, name another with --redis, keep the filter in a "
                            "file with --local PATH, or keep none with --temp");
    }
    report_notice(&session->report, error->message);
}
