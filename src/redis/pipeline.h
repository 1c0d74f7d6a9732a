// Commands to send together, and their replies: the protocol, without any I/O. Arguments are
// counted bytes, so no user's text can become part of the protocol.
#pragma once

#include "base/buffer.h"

#include <hiredis/hiredis.h>

struct command {
    size_t start; // of its words in the pipeline's wire bytes
    size_t size;
    struct span payload; // a last argument that is sent from where it lies
    char *sink;          // where a bulk reply goes, without a reply object; or NULL
    uint32_t sink_size;
    uint32_t sunk_size;
    redisReply *reply;
    uint32_t word_count;
    uint16_t slot;
    uint16_t node; // where the client sends it
    bool needs_asking;
    bool is_answered;
};

// All zero is an empty pipeline.
struct pipeline {
    struct buffer wire;
    struct buffer commands; // of struct command
    size_t payload_size;    // of all its commands
    bool needs_replicas;    // it writes, and --wait applies to it
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Starts a command with these WORDS(), the name first. More arguments may follow.
void pipeline_begin(struct pipeline *pipeline, uint16_t slot, const char *const *words);

// Each adds one argument to the last command. Only a payload is not copied: it must last until the
// pipeline has run.
void pipeline_bytes(struct pipeline *pipeline, struct span argument);
void pipeline_text(struct pipeline *pipeline, const char *argument);
void pipeline_number(struct pipeline *pipeline, uint64_t argument);
void pipeline_payload(struct pipeline *pipeline, struct span last_argument);

// A bulk reply to the last command goes to `sink` and sets `sunk_size` in
// place of `reply`. Nil is empty, and a reply longer than `size` is malformed.
void pipeline_sink(struct pipeline *pipeline, void *sink, size_t size);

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

// Appends the number between two texts, and leaves a NUL after them. printf() would take most of
// the time of a batch that reads single blocks.
void append_decimal(struct buffer *text, const char *before, uint64_t number, const char *after);

// Turns received bytes into replies. All zero is a new decoder; one in use must not move.
struct decoder {
    redisReader *reader;
    const redisReplyObjectFunctions *own_functions; // of hiredis
    redisReplyObjectFunctions functions;            // that the reader calls
    size_t reply_size;                              // so far; 0 between replies
    bool is_sinking;
    size_t sink_remaining; // of the bulk reply that is going to a sink
};

enum decoding {
    DECODING_DONE,
    DECODING_NEEDS_MORE,
    DECODING_MALFORMED,
};

// Takes what it can of the reply to `command` from the front of `input`.
enum decoding decoder_take(struct decoder *decoder, struct span *input, struct command *command);
void decoder_free(struct decoder *decoder);

static inline bool reply_is(const redisReply *reply, int type) {
    return reply && reply->type == type;
}

static inline bool reply_is_array(const redisReply *reply, size_t least_elements) {
    return reply_is(reply, REDIS_REPLY_ARRAY) && reply->elements >= least_elements;
}

// The text of a string or a status; empty for any other reply.
static inline struct span reply_span(const redisReply *reply) {
    bool is_text = reply_is(reply, REDIS_REPLY_STRING) || reply_is(reply, REDIS_REPLY_STATUS);
    return is_text ? (struct span){reply->str, reply->len} : span_of("");
}

// Whether the reply is an error whose first word is `code`. Servers differ in the rest.
bool reply_is_error(const redisReply *reply, const char *code);

// Whether it is an error that passes by itself, such as LOADING.
bool refusal_is_passing(const redisReply *reply);

// Fills in the error for an error reply, or for any reply of the wrong shape. Returns false.
bool refusal_explain(const redisReply *reply, const char *server, struct error *error);
