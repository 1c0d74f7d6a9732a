// The benchmark's Redis peers, as a careful user would write them. Both read lines from standard
// input and print the new ones.
//
//   peer setbit PORT KEY CAPACITY    pipelined SETBIT, 20 bits a URL
//   peer madd PORT KEY CAPACITY      BF.MADD
#include "base/xxh3.h"

#include <bsd/err.h>
#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BATCH_LINES 1000
#define LINE_MAX_SIZE 256
#define BITS_SET 20
#define BITS_PER_URL 29

static char lines[BATCH_LINES][LINE_MAX_SIZE];

static redisReply *next_reply(redisContext *redis) {
    redisReply *reply;
    if (redisGetReply(redis, (void **)&reply) != REDIS_OK) {
        errx(2, "%s", redis->errstr);
    }
    if (reply->type == REDIS_REPLY_ERROR) {
        errx(2, "%s", reply->str);
    }
    return reply;
}

static void dedup_by_setbit(redisContext *redis, const char *key, uint64_t capacity, int count) {
    uint64_t bit_count = MIN(capacity * BITS_PER_URL, (uint64_t)1 << 32); // all that a string holds
    for (int i = 0; i < count; i++) {
        XXH128_hash_t hash = XXH3_128bits(lines[i], strlen(lines[i]));
        for (uint64_t bit = 0; bit < BITS_SET; bit++) {
            char offset[24];
            snprintf(offset, sizeof offset, "%llu",
                     (unsigned long long)((hash.low64 + bit * hash.high64) % bit_count));
            redisAppendCommandArgv(redis, 4, (const char *[]){"SETBIT", key, offset, "1"}, NULL);
        }
    }
    for (int i = 0; i < count; i++) {
        bool is_new = false;
        for (int bit = 0; bit < BITS_SET; bit++) {
            redisReply *reply = next_reply(redis);
            is_new |= reply->integer == 0;
            freeReplyObject(reply);
        }
        fputs(is_new ? lines[i] : "", stdout);
    }
}

static void dedup_by_madd(redisContext *redis, const char *key, int count) {
    const char *words[BATCH_LINES + 2] = {"BF.MADD", key};
    for (int i = 0; i < count; i++) {
        words[i + 2] = lines[i];
    }
    redisAppendCommandArgv(redis, count + 2, words, NULL);
    redisReply *reply = next_reply(redis);
    for (size_t i = 0; i < reply->elements; i++) {
        fputs(reply->element[i]->integer ? lines[i] : "", stdout);
    }
    freeReplyObject(reply);
}

int main(int argc, char **argv) {
    redisContext *redis =
        argc == 5 ? redisConnect("127.0.0.1", (int)strtol(argv[2], NULL, 10)) : NULL;
    if (!redis || redis->err) {
        errx(2, "usage: peer setbit|madd PORT KEY CAPACITY");
    }
    bool uses_module = strcmp(argv[1], "madd") == 0;
    if (uses_module) {
        redisAppendCommand(redis, "BF.RESERVE %s 0.000001 %s", argv[3], argv[4]);
        freeReplyObject(next_reply(redis));
    }
    for (int count = BATCH_LINES; count == BATCH_LINES;) {
        for (count = 0; count < BATCH_LINES && fgets(lines[count], LINE_MAX_SIZE, stdin);) {
            count++;
        }
        if (!uses_module) {
            dedup_by_setbit(redis, argv[3], strtoull(argv[4], NULL, 10), count);
        } else if (count > 0) {
            dedup_by_madd(redis, argv[3], count);
        }
    }
    redisFree(redis);
    return 0;
}
