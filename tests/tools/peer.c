// The benchmark's Redis peers, as a careful user would write them. Each reads lines from standard
// input, prints the new ones, and ends with their count on standard error, as bfdedup does.
// It answers as soon as it has read all that has come, so it also serves as a relay for pages.
//
//   peer madd PORT KEY [CAPACITY]    BF.MADD, into a new filter if a capacity is given
//   peer sadd PORT KEY               pipelined SADD, one a URL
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

static char lines[BATCH_LINES][LINE_MAX_SIZE];
static unsigned long new_count;

static void dedup_by(peer_add *add, redisContext *redis, const char *key, int count) {
    const char *urls[BATCH_LINES];
    bool is_new[BATCH_LINES];
    for (int i = 0; i < count; i++) {
        urls[i] = lines[i];
    }
    add(redis, key, urls, count, is_new);
    for (int i = 0; i < count; i++) {
        if (is_new[i]) {
            fputs(lines[i], stdout);
            new_count++;
        }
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
    if (!add || argc < 4) {
        errx(2, "usage: peer madd|sadd PORT KEY [CAPACITY]");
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
        dedup_by(add, redis, argv[3], count);
    }
    fprintf(stderr, "{\"new\":%lu}\n", new_count);
    redisFree(redis);
    return 0;
}
