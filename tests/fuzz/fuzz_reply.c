// Whatever a server sends: the decoder stays in bounds, and gives the same in any pieces.
#include "base/memory.h"
#include "redis/parts.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define SINK_SIZE 9

static void use_reply(struct command *command) {
    struct cluster *cluster = allocate(1, sizeof *cluster);
    command->node = cluster_node(cluster, &(struct endpoint){"seed", 1, "seed:1"});
    cluster_learn_slots(cluster, command->reply, command->node);
    if (reply_is(command->reply, REDIS_REPLY_ERROR)) {
        cluster_redirect(cluster, command);
    }
    assert(command->node < cluster->node_count);
    assert(cluster->slot_owners[SLOT_COUNT - 1] < cluster->node_count);
    cluster_free(cluster);
    free(cluster);
}

static size_t count_replies(struct span all, size_t piece_size, char *sink) {
    struct decoder decoder = {0};
    struct command command = {.sink = sink, .sink_size = sink ? SINK_SIZE : 0};
    struct span input = {all.data, 0};
    size_t count = 0;
    for (enum decoding status;
         (status = decoder_take(&decoder, &input, &command)) != DECODING_MALFORMED;) {
        size_t unseen = (size_t)(all.data + all.size - input.data) - input.size;
        if (status == DECODING_DONE) {
            count++;
            use_reply(&command);
            command_reset(&command);
        } else if (unseen == 0) {
            break;
        } else {
            input.size += MIN(piece_size, unseen);
        }
    }
    decoder_free(&decoder);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 0) {
        struct span all = {(const char *)data + 1, size - 1};
        char *sink = data[0] & 1 ? allocate(SINK_SIZE, 1) : NULL;
        size_t whole = count_replies(all, size, sink);
        size_t pieced = count_replies(all, 1 + data[0] / 2, sink);
        assert(whole == pieced);
        free(sink);
    }
    return 0;
}
