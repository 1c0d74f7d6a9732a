#include "redis/pipeline.h"

#include <stdarg.h>

#define MAX_DIGITS 20

// Writes backwards from `end`. printf() would take most of a sparse batch's time.
static char *format_number(char *end, uint64_t number) {
    do {
        *--end = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return end;
}

static struct command *last_command(struct pipeline *pipeline) {
    return pipeline_at(pipeline, pipeline_count(pipeline) - 1);
}

static void add_wire(struct pipeline *pipeline, const char *data, size_t size) {
    buffer_append(&pipeline->wire, data, size);
    last_command(pipeline)->size += size;
}

static void add_header(struct pipeline *pipeline, char type, size_t count) {
    char header[1 + MAX_DIGITS + 2];
    char *end = header + sizeof header;
    end[-2] = '\r';
    end[-1] = '\n';
    char *start = format_number(end - 2, count) - 1;
    *start = type;
    add_wire(pipeline, start, (size_t)(end - start));
}

static void add_command(struct pipeline *pipeline, uint16_t slot, size_t word_count) {
    struct command *command = buffer_extend(&pipeline->commands, sizeof *command);
    *command = (struct command){.start = pipeline->wire.size, .slot = slot};
    add_header(pipeline, '*', word_count);
}

void pipeline_begin(struct pipeline *pipeline, uint16_t slot, const char *name,
                    size_t argument_count) {
    add_command(pipeline, slot, 1 + argument_count);
    pipeline_text(pipeline, name);
}

void pipeline_eval(struct pipeline *pipeline, const struct script *script, uint16_t slot,
                   size_t key_count, size_t argument_count) {
    add_command(pipeline, slot, 3 + key_count + argument_count);
    last_command(pipeline)->script = script;
    pipeline_number(pipeline, key_count);
}

void pipeline_bytes(struct pipeline *pipeline, struct span argument) {
    add_header(pipeline, '$', argument.size);
    add_wire(pipeline, argument.data, argument.size);
    add_wire(pipeline, "\r\n", 2);
}

void pipeline_text(struct pipeline *pipeline, const char *argument) {
    pipeline_bytes(pipeline, span_of(argument));
}

void pipeline_number(struct pipeline *pipeline, uint64_t argument) {
    char digits[MAX_DIGITS];
    char *start = format_number(digits + MAX_DIGITS, argument);
    pipeline_bytes(pipeline, (struct span){start, (size_t)(digits + MAX_DIGITS - start)});
}

void pipeline_payload(struct pipeline *pipeline, struct span last_argument) {
    if (last_argument.size == 0) {
        pipeline_bytes(pipeline, last_argument);
        return;
    }
    add_header(pipeline, '$', last_argument.size);
    last_command(pipeline)->payload = last_argument;
}

void pipeline_repeatable(struct pipeline *pipeline) {
    last_command(pipeline)->is_repeatable = true;
}

void pipeline_sink(struct pipeline *pipeline, void *sink, size_t size) {
    struct command *command = last_command(pipeline);
    command->sink = sink;
    command->sink_size = (uint32_t)size;
    command->is_repeatable |= !command->script;
}

void pipeline_words(struct pipeline *pipeline, unsigned slot, ...) {
    va_list words;
    size_t count = 0;
    va_start(words, slot);
    while (va_arg(words, const char *)) {
        count++;
    }
    va_end(words);

    va_start(words, slot);
    pipeline_begin(pipeline, (uint16_t)slot, va_arg(words, const char *), count - 1);
    for (size_t i = 1; i < count; i++) {
        pipeline_text(pipeline, va_arg(words, const char *));
    }
    va_end(words);
}

void pipeline_clear(struct pipeline *pipeline) {
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        command_reset(pipeline_at(pipeline, i));
    }
    pipeline->wire.size = pipeline->commands.size = 0;
    pipeline->needs_replicas = false;
}

void pipeline_free(struct pipeline *pipeline) {
    pipeline_clear(pipeline);
    buffer_free(&pipeline->wire);
    buffer_free(&pipeline->commands);
}

void command_reset(struct command *command) {
    if (command->reply) {
        freeReplyObject(command->reply);
    }
    command->reply = NULL;
    command->sunk_size = 0;
    command->is_answered = false;
}

// Redis 6 puts the place before an error that a script passes on: "@user_script: 11: -OOM ...".
static struct span error_text(const redisReply *reply) {
    struct span text = reply_span(reply);
    const char *dash =
        span_starts_with(text, "@user_script:") ? memchr(text.data, '-', text.size) : NULL;
    return dash ? span_after(text, (size_t)(dash + 1 - text.data)) : text;
}

bool reply_is_error(const redisReply *reply, const char *code) {
    if (!reply_is(reply, REDIS_REPLY_ERROR)) {
        return false;
    }
    struct span text = error_text(reply);
    size_t size = strlen(code);
    return span_starts_with(text, code) && (text.size == size || text.data[size] == ' ');
}
