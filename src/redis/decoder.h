// From received bytes to replies. hiredis builds the reply objects, but it believes any length
// that it reads, so each reply is measured first. Bulk bytes go straight to their sink.
#pragma once

#include "redis/pipeline.h"

// All zero is a decoder between replies.
struct decoder {
    redisReader *reader;
    bool is_sinking;
    size_t sink_remaining;
};

enum decoding {
    DECODING_DONE,
    DECODING_NEEDS_MORE,
    DECODING_MALFORMED,
};

// Takes what it can of the reply to `command` from the front of `input`.
enum decoding decoder_take(struct decoder *decoder, struct span *input, struct command *command);

void decoder_free(struct decoder *decoder);
