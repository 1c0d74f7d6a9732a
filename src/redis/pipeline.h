// Commands to send together, and then their replies. Arguments are counted bytes, so no user's
// text can become part of the protocol.
#pragma once

#include "base/buffer.h"
#include "redis/address.h"

#include <hiredis/hiredis.h>
#include <stdint.h>

// A Lua script. It is known by its address, so it must be static.
struct script {
    const char *source;
};

struct command {
    size_t start; // in the pipeline's wire bytes
    size_t size;
    struct span payload;         // a last argument that is sent from where it lies
    const struct script *script; // or NULL; the wire bytes then lack the first two words
    char *sink;                  // where a bulk reply goes, without a reply object; or NULL
    uint32_t sink_size;
    uint32_t sunk_size;
    redisReply *reply;
    uint16_t slot;
    bool is_answered;
    bool is_repeatable; // it only reads
    bool is_hashed;     // it was last sent as EVALSHA
    bool needs_source;  // EVALSHA was refused
};

// All zero is an empty pipeline.
struct pipeline {
    struct buffer wire;
    struct buffer commands; // of struct command
    bool needs_replicas;    // it writes, and --wait applies to it
};

// Starts a command. Exactly `argument_count` arguments must follow the name.
void pipeline_begin(struct pipeline *pipeline, uint16_t slot, const char *name,
                    size_t argument_count);

// Starts a call of a script. Its keys and then its arguments must follow. A connection's first call
// goes as EVAL and later ones as EVALSHA, so neither costs a further round trip.
//
// If the server has lost the script (NOSCRIPT) or denies EVALSHA, it did not run, and redis_run()
// sends it again as EVAL. The commands behind it have run by then. Those of its slot that are
// repeatable are sent again behind it, and so see its writes; the others keep their answers. So a
// write that must come after a script belongs in that script, or in the next pipeline.
void pipeline_eval(struct pipeline *pipeline, const struct script *script, uint16_t slot,
                   size_t key_count, size_t argument_count);

// Each adds one argument to the last command. Only a payload is not copied: it must last until the
// pipeline has run.
void pipeline_bytes(struct pipeline *pipeline, struct span argument);
void pipeline_text(struct pipeline *pipeline, const char *argument);
void pipeline_number(struct pipeline *pipeline, uint64_t argument);
void pipeline_payload(struct pipeline *pipeline, struct span last_argument);

// Says that the last command only reads, so that it may be sent twice.
void pipeline_repeatable(struct pipeline *pipeline);

// A bulk reply to the last command goes to `sink`, and sets `sunk_size` in place of `reply`; nil
// is empty, and a longer one malformed. Unless it is a script, the command is taken as repeatable.
void pipeline_sink(struct pipeline *pipeline, void *sink, size_t size);

// Adds a whole command: NULL-terminated words, the name first.
void pipeline_words(struct pipeline *pipeline, unsigned slot, ...) __attribute__((sentinel));

// Frees the replies and makes the pipeline empty, `needs_replicas` too, but keeps its memory.
void pipeline_clear(struct pipeline *pipeline);

void pipeline_free(struct pipeline *pipeline);

static inline size_t pipeline_count(const struct pipeline *pipeline) {
    return pipeline->commands.size / sizeof(struct command);
}

static inline struct command *pipeline_at(const struct pipeline *pipeline, size_t index) {
    return (struct command *)pipeline->commands.data + index;
}

// Forgets the reply, so that the command can be sent again.
void command_reset(struct command *command);

// Whether the reply is an error whose first word is `code`. Servers differ in the rest.
bool reply_is_error(const redisReply *reply, const char *code);

static inline bool reply_is(const redisReply *reply, int type) {
    return reply && reply->type == type;
}

static inline bool reply_is_array(const redisReply *reply, size_t least_elements) {
    return reply_is(reply, REDIS_REPLY_ARRAY) && reply->elements >= least_elements;
}

static inline struct span reply_span(const redisReply *reply) {
    return (struct span){reply->str, reply->len};
}

// What a server's error reply means for the caller.

// Whether the reply is an error that passes by itself, such as LOADING.
bool refusal_is_passing(const redisReply *reply);

// Fills in a transient error that quotes an error reply. Returns false.
bool refusal_not_ready(const redisReply *reply, const char *server, struct error *error);

// Fills in the error for an error reply, or for any reply of the wrong shape. Returns false.
bool refusal_explain(const redisReply *reply, const char *server, struct error *error);

// From received bytes to replies. hiredis builds the reply objects, but two jobs stay here.
//
// Bulk bytes go straight to their sink. Through hiredis's reader, 0.14 or 1.3, a reply of 1 MiB
// takes about 200 microseconds in place of 53, and one of 64 bytes 59 nanoseconds in place of 34.
//
// Every other reply is measured first, which adds 40 nanoseconds to an integer. hiredis believes
// any length: it allocates for an array of two billion elements, and waits for a string of any
// size, which no callback hears of until it is all in memory.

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
