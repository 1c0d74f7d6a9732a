// The benchmark's Redis peers, as a careful user would write them. Each reads lines from standard
// input, prints the new ones, and ends with their count on standard error, as bfdedup does.
// It answers as soon as it has read all that has come, so it also serves as a relay for pages.
//
//   peer setbit PORT KEY CAPACITY    pipelined SETBIT, 20 bits a URL
//   peer madd PORT KEY [CAPACITY]    BF.MADD, into a new filter if a capacity is given
//   peer sadd PORT KEY               pipelined SADD, one a URL
#include "base/codec.h"
#include "tools/peers.h"

#include <bsd/err.h>
#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LINE_MAX_SIZE 256
#define INPUT_SIZE (256 * 1024) // also of its pipe, as with bfdedup
#define BITS_SET 20
#define BITS_PER_URL 29

static char lines[BATCH_LINES][LINE_MAX_SIZE];
static unsigned long new_count;

static void print_if(bool is_new, const char *line) {
    if (is_new) {
        fputs(line, stdout);
        new_count++;
    }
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
        print_if(is_new, lines[i]);
    }
}

static void dedup_by(peer_add *add, redisContext *redis, const char *key, int count) {
    const char *urls[BATCH_LINES];
    bool is_new[BATCH_LINES];
    for (int i = 0; i < count; i++) {
        urls[i] = lines[i];
    }
    add(redis, key, urls, count, is_new);
    for (int i = 0; i < count; i++) {
        print_if(is_new[i], lines[i]);
    }
}

// Waits for input only when it has no line, and has written out its answers. 0 at the end.
static int read_batch(void) {
    static char input[INPUT_SIZE];
    static char *start = input;
    static size_t size;
    int count = 0;
    while (count < BATCH_LINES) {
        const char *end = memchr(start, '\n', MIN(size, LINE_MAX_SIZE - 1));
        if (end) {
            size_t line_size = (size_t)(end + 1 - start);
            *(char *)mempcpy(lines[count++], start, line_size) = 0;
            start += line_size;
            size -= line_size;
            continue;
        }
        if (count > 0) {
            break;
        }
        fflush(stdout);
        start = memmove(input, start, size);
        ssize_t added = read(STDIN_FILENO, input + size, sizeof input - size);
        if (added <= 0) {
            break;
        }
        size += (size_t)added;
    }
    return count;
}

int main(int argc, char **argv) {
    peer_add *add = argc > 1 ? find_peer(argv[1]) : NULL;
    if (argc < (add ? 4 : 5)) {
        errx(2, "usage: peer setbit|madd|sadd PORT KEY [CAPACITY]");
    }
    redisContext *redis = connect_to(argv[2]);
    static char output[INPUT_SIZE];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, INPUT_SIZE); // which fails for a file
    if (add == add_by_madd && argc > 4) {
        redisAppendCommand(redis, "BF.RESERVE %s 0.000001 %s", argv[3], argv[4]);
        freeReplyObject(next_reply(redis));
    }
    for (int count; (count = read_batch()) > 0;) {
        if (add) {
            dedup_by(add, redis, argv[3], count);
        } else {
            dedup_by_setbit(redis, argv[3], strtoull(argv[4], NULL, 10), count);
        }
    }
    fprintf(stderr, "{\"new\":%lu}\n", new_count);
    redisFree(redis);
    return 0;
}
