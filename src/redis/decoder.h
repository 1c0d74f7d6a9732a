// From received bytes to replies. hiredis builds the reply objects, but two jobs stay here.
//
// Bulk bytes go straight to their sink. Through hiredis's reader, 0.14 or 1.3, a reply of 1 MiB
// takes about 200 microseconds in place of 53, and one of 64 bytes 59 nanoseconds in place of 34.
//
// Every other reply is measured first, which adds 40 nanoseconds to an integer. hiredis believes
// any length: it allocates for an array of two billion elements, and waits for a string of any
// size, which no callback hears of until it is all in memory.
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
