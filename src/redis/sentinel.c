#include "redis/sentinel.h"

#include "redis/login.h"
#include "redis/refusal.h"

#include <bsd/stdlib.h>

static bool read_master(const redisReply *reply, const char *sentinel, const char *master_name,
                        struct endpoint *master, struct error *error) {
    if (reply_is(reply, REDIS_REPLY_NIL)) {
        return fail(error, "the sentinel at %s knows no master named '%s'", sentinel, master_name);
    }
    if (reply_is_error(reply, "NOAUTH")) {
        return fail(error,
                    "the sentinel at %s wants a password, in ?sentinel_password= or in "
                    "BFDEDUP_SENTINEL_PASSWORD",
                    sentinel);
    }
    bool ok = reply_is_array(reply, 2) && reply_is(reply->element[0], REDIS_REPLY_STRING) &&
              reply_is(reply->element[1], REDIS_REPLY_STRING) &&
              endpoint_set(master, reply->element[0]->str, reply->element[0]->len,
                           strtonum(reply->element[1]->str, 1, UINT16_MAX, NULL));
    return ok || refusal_explain(reply, sentinel, error);
}

static bool ask(struct link *link, const struct endpoint *sentinel,
                const struct redis_address *address, struct endpoint *master, struct error *error) {
    struct pipeline pipeline = {0};
    pipeline_words(&pipeline, 0, "SENTINEL", "get-master-addr-by-name", address->master_name, NULL);
    struct command *question = pipeline_at(&pipeline, 0);
    bool ok = login_authenticate(link, sentinel, &address->sentinel, error) &&
              link_run(link, &pipeline, error);
    // Sentinels often share the servers' password.
    if (ok && reply_is_error(question->reply, "NOAUTH") &&
        login_authenticate(link, sentinel, &address->server, error)) {
        command_reset(question);
        ok = link_run(link, &pipeline, error);
    }
    ok = ok && read_master(question->reply, endpoint_name(sentinel).text, address->master_name,
                           master, error);
    pipeline_free(&pipeline);
    return ok;
}

bool sentinel_find_master(const struct redis_address *address, size_t first,
                          const struct link_options *options, struct endpoint *master,
                          bool *was_reached, struct error *error) {
    for (size_t i = 0; i < address->endpoint_count; i++) {
        const struct endpoint *sentinel =
            &address->endpoints[(first + i) % address->endpoint_count];
        struct error attempt;
        struct link *link = link_open(sentinel, options, &attempt);
        *was_reached |= link != NULL;
        bool ok = link && ask(link, sentinel, address, master, &attempt);
        link_close(link);
        if (ok) {
            return true;
        }
        // A refusal says more than a sentinel that is down.
        if (i == 0 || error->kind == ERROR_TRANSIENT) {
            *error = attempt;
        }
    }
    return false;
}
