#include "redis/refusal.h"

static const char *const passing[] = {
    "LOADING",    "BUSY",       "TRYAGAIN",  "CLUSTERDOWN",
    "MASTERDOWN", "NOREPLICAS", "UNBLOCKED", "ERR max number of clients",
};

static const struct {
    const char *code;
    enum error_kind kind;
    const char *meaning;
} lasting[] = {
    {"OOM", ERROR_NO_ROOM, "is out of memory"},
    {"NOAUTH", ERROR_FATAL, "wants a password, in the address or in BFDEDUP_PASSWORD"},
    {"NOPERM", ERROR_FATAL, "denies this user a permission"},
    {"READONLY", ERROR_FATAL, "is a read-only replica"},
    {"MISCONF", ERROR_FATAL, "takes no writes, since it cannot save"},
};

bool refusal_is_passing(const redisReply *reply) {
    for (size_t i = 0; i < COUNT_OF(passing); i++) {
        if (reply_is_error(reply, passing[i])) {
            return true;
        }
    }
    return false;
}

bool refusal_not_ready(const redisReply *reply, const char *server, struct error *error) {
    return fail_as(error, ERROR_TRANSIENT, "Redis at %s is not ready (%.200s)", server, reply->str);
}

bool refusal_explain(const redisReply *reply, const char *server, struct error *error) {
    if (!reply_is(reply, REDIS_REPLY_ERROR)) {
        return fail(error, "Redis at %s sent a malformed reply", server);
    }
    if (refusal_is_passing(reply)) {
        return refusal_not_ready(reply, server, error);
    }
    for (size_t i = 0; i < COUNT_OF(lasting); i++) {
        if (reply_is_error(reply, lasting[i].code)) {
            return fail_as(error, lasting[i].kind, "Redis at %s %s (%.200s)", server,
                           lasting[i].meaning, reply->str);
        }
    }
    return fail(error, "Redis at %s refused a command (%.200s)", server, reply->str);
}
