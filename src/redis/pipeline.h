// Commands to send together, and then their replies. Arguments are counted bytes, so no user's
// text can become part of the protocol.
#pragma once

#include "base/buffer.h"

#include <hiredis/hiredis.h>
#include <stdint.h>

struct command {
    size_t start; // in the pipeline's wire bytes
    size_t size;
    struct span payload; // a last argument that is sent from where it lies
    char *sink;          // where a bulk reply goes, without a reply object; or NULL
    uint32_t sink_size;
    uint32_t sunk_size;
    redisReply *reply;
    uint16_t slot;
    bool is_answered;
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
void pipeline_bytes(struct pipeline *pipeline, struct span argument);
void pipeline_text(struct pipeline *pipeline, const char *argument);
void pipeline_number(struct pipeline *pipeline, uint64_t argument);
void pipeline_payload(struct pipeline *pipeline, struct span last_argument);
void pipeline_sink(struct pipeline *pipeline, void *sink, size_t size);

// Adds a whole command: NULL-terminated words, the name first.
void pipeline_words(struct pipeline *pipeline, unsigned slot, ...) __attribute__((sentinel));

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
