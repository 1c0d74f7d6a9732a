// Test-and-set of a batch of URLs in one round trip, by Redis's own means. Any failure exits.
#pragma once

#include <bsd/err.h>
#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define BATCH_LINES 1000

// `count` is from 1 to BATCH_LINES.
typedef void peer_add(redisContext *redis, const char *key, const char **urls, int count,
                      bool *is_new);

static inline redisContext *connect_to(const char *port) {
    redisContext *redis = redisConnect("127.0.0.1", (int)strtol(port, NULL, 10));
    if (!redis || redis->err) {
        errx(2, "cannot connect to port %s", port);
    }
    return redis;
}

static inline redisReply *next_reply(redisContext *redis) {
    redisReply *reply;
    if (redisGetReply(redis, (void **)&reply) != REDIS_OK) {
        errx(2, "%s", redis->errstr);
    }
    if (reply->type == REDIS_REPLY_ERROR) {
        errx(2, "%s", reply->str);
    }
    return reply;
}

static inline void add_by_sadd(redisContext *redis, const char *key, const char **urls, int count,
                               bool *is_new) {
    for (int i = 0; i < count; i++) {
        redisAppendCommandArgv(redis, 3, (const char *[]){"SADD", key, urls[i]}, NULL);
    }
    for (int i = 0; i < count; i++) {
        redisReply *reply = next_reply(redis);
        is_new[i] = reply->integer;
        freeReplyObject(reply);
    }
}

static inline void add_by_madd(redisContext *redis, const char *key, const char **urls, int count,
                               bool *is_new) {
    const char *words[BATCH_LINES + 2];
    words[0] = "BF.MADD";
    words[1] = key;
    memcpy(words + 2, urls, (size_t)count * sizeof *urls);
    redisAppendCommandArgv(redis, count + 2, words, NULL);
    redisReply *reply = next_reply(redis);
    for (int i = 0; i < count; i++) {
        is_new[i] = reply->element[i]->integer;
    }
    freeReplyObject(reply);
}

// Null unless the name is "sadd" or "madd".
static inline peer_add *find_peer(const char *name) {
    if (strcmp(name, "sadd") == 0) {
        return add_by_sadd;
    }
    return strcmp(name, "madd") == 0 ? add_by_madd : NULL;
}
