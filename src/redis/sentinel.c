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

static bool ask(struct link *link, const struct redis_address *address, struct endpoint *master,
                struct error *error) {
    struct pipeline pipeline = {0};
    pipeline_words(&pipeline, 0, "SENTINEL", "get-master-addr-by-name", address->master_name, NULL);
    struct command *question = pipeline_at(&pipeline, 0);
    bool ok =
        login_authenticate(link, &address->sentinel, error) && link_run(link, &pipeline, error);
    // Sentinels often share the servers' password.
    if (ok && reply_is_error(question->reply, "NOAUTH") &&
        login_authenticate(link, &address->server, error)) {
        command_reset(question);
        ok = link_run(link, &pipeline, error);
    }
    ok = ok && read_master(question->reply, endpoint_name(link_endpoint(link)).text,
                           address->master_name, master, error);
    pipeline_free(&pipeline);
    return ok;
}

bool sentinel_find_master(const struct redis_address *address, size_t index, struct dialer *dialer,
                          struct endpoint *master, struct error *error) {
    struct link *link = link_open(&address->endpoints[index], dialer, error);
    bool ok = link && ask(link, address, master, error);
    link_close(link);
    return ok;
}

static bool is_text(const redisReply *reply, const char *text) {
    return reply_is(reply, REDIS_REPLY_STRING) && span_equal(reply_span(reply), span_of(text));
}

// The reply to HELLO is names and values in turn. NULL if it has no role.
static const redisReply *role_in_greeting(const redisReply *reply) {
    for (size_t i = 0; reply_is_array(reply, i + 2); i += 2) {
        if (is_text(reply->element[i], "role")) {
            return reply->element[i + 1];
        }
    }
    return NULL;
}

// HELLO comes first because no ACL can deny it, while -@dangerous denies ROLE and INFO.
bool sentinel_confirm_master(struct link *link, struct error *error) {
    struct pipeline pipeline = {0};
    pipeline_words(&pipeline, 0, "HELLO", "2", NULL);
    bool ok = link_run(link, &pipeline, error);
    const redisReply *role = role_in_greeting(pipeline_at(&pipeline, 0)->reply);
    if (ok && !role) {
        pipeline_clear(&pipeline);
        pipeline_words(&pipeline, 0, "ROLE", NULL);
        ok = link_run(link, &pipeline, error);
        const redisReply *reply = pipeline_at(&pipeline, 0)->reply;
        role = reply_is_array(reply, 1) ? reply->element[0] : NULL;
    }
    if (role && !is_text(role, "master")) {
        ok = fail_as(error, ERROR_TRANSIENT,
                     "a sentinel names %s as the master, but it is a replica",
                     endpoint_name(link_endpoint(link)).text);
    }
    pipeline_free(&pipeline);
    return ok;
}
