#include "redis/login.h"

#include "redis/refusal.h"

// The reply is never quoted: an "unknown command" error repeats the arguments.
static bool classify_authentication(const redisReply *reply, const char *server,
                                    const struct credentials *credentials, struct error *error) {
    if (reply_is(reply, REDIS_REPLY_STATUS)) {
        return true;
    }
    if (refusal_is_passing(reply)) {
        return refusal_explain(reply, server, error);
    }
    if (reply_is_error(reply, "ERR AUTH")) {
        return credentials->is_ambient ||
               fail(error, "Redis at %s has no password, but the address gives one", server);
    }
    return fail(error, "authentication failed at %s: wrong user or password", server);
}

bool login_authenticate(struct link *link, const struct credentials *credentials,
                        struct error *error) {
    if (!credentials->user && !credentials->password) {
        return true;
    }
    const char *password = credentials->password ? credentials->password : "";
    struct pipeline pipeline = {0};
    if (credentials->user) {
        pipeline_words(&pipeline, 0, "AUTH", credentials->user, password, NULL);
    } else {
        pipeline_words(&pipeline, 0, "AUTH", password, NULL);
    }
    bool ok = link_run(link, &pipeline, error) &&
              classify_authentication(pipeline_at(&pipeline, 0)->reply,
                                      endpoint_name(link_endpoint(link)).text, credentials, error);
    pipeline_free(&pipeline);
    return ok;
}

bool login_select(struct link *link, unsigned database, struct error *error) {
    if (database == 0) {
        return true;
    }
    struct pipeline pipeline = {0};
    pipeline_begin(&pipeline, 0, "SELECT", 1);
    pipeline_number(&pipeline, database);
    bool ok = link_run(link, &pipeline, error);
    const redisReply *reply = pipeline_at(&pipeline, 0)->reply;
    if (ok && !reply_is(reply, REDIS_REPLY_STATUS)) {
        refusal_explain(reply, endpoint_name(link_endpoint(link)).text, error);
        ok = error_append(error, " when selecting database %u", database);
    }
    pipeline_free(&pipeline);
    return ok;
}
