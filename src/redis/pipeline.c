// Writes commands, reads replies, and says what an error reply means.
//
// hiredis builds the reply objects, but two jobs stay here. Bulk bytes go straight to their sink,
// which takes a quarter of the time for a reply of 1 MiB. And every other reply is measured first,
// since hiredis believes any length: it allocates for an array of two billion elements, and waits
// for a string of any size.
#include "redis/pipeline.h"

#include <ctype.h>

#define MAX_REPLY_SIZE (8 * MIB)
#define MAX_LINE_SIZE (16 * KIB)
#define MAX_ELEMENTS 500000
#define MAX_DEPTH 6 // hiredis 0.14 takes no more

#define MAX_DIGITS 20

static struct span decimal(char digits[MAX_DIGITS], uint64_t number) {
    size_t start = MAX_DIGITS;
    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return (struct span){digits + start, MAX_DIGITS - start};
}

void append_decimal(struct buffer *text, const char *before, uint64_t number, const char *after) {
    char digits[MAX_DIGITS];
    struct span middle = decimal(digits, number);
    char *start = buffer_reserve(text, strlen(before) + middle.size + strlen(after) + 1);
    char *end = stpcpy(mempcpy(stpcpy(start, before), middle.data, middle.size), after);
    text->size += (size_t)(end - start);
}

static struct command *last_command(struct pipeline *pipeline) {
    return pipeline_at(pipeline, pipeline_count(pipeline) - 1);
}

void pipeline_begin(struct pipeline *pipeline, uint16_t slot, const char *const *words) {
    struct command *command = buffer_extend(&pipeline->commands, sizeof *command);
    *command = (struct command){.start = pipeline->wire.size, .slot = slot};
    for (; *words; words++) {
        pipeline_text(pipeline, *words);
    }
}

// The link puts a payload's own bytes before the last line end.
static void add_word(struct pipeline *pipeline, struct span copied, struct span payload) {
    append_decimal(&pipeline->wire, "$", copied.size + payload.size, "\r\n");
    buffer_append(&pipeline->wire, copied.data, copied.size);
    buffer_append(&pipeline->wire, "\r\n", 2);
    struct command *command = last_command(pipeline);
    command->size = pipeline->wire.size - command->start;
    command->payload = payload;
    command->word_count++;
    pipeline->payload_size += payload.size;
}

void pipeline_bytes(struct pipeline *pipeline, struct span argument) {
    add_word(pipeline, argument, (struct span){0});
}

void pipeline_text(struct pipeline *pipeline, const char *argument) {
    pipeline_bytes(pipeline, span_of(argument));
}

void pipeline_number(struct pipeline *pipeline, uint64_t argument) {
    char digits[MAX_DIGITS];
    pipeline_bytes(pipeline, decimal(digits, argument));
}

void pipeline_payload(struct pipeline *pipeline, struct span last_argument) {
    add_word(pipeline, (struct span){0}, last_argument);
}

void pipeline_sink(struct pipeline *pipeline, void *sink, size_t size) {
    last_command(pipeline)->sink = sink;
    last_command(pipeline)->sink_size = (uint32_t)size;
}

void pipeline_clear(struct pipeline *pipeline) {
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        command_reset(pipeline_at(pipeline, i));
    }
    pipeline->wire.size = pipeline->commands.size = pipeline->payload_size = 0;
    pipeline->needs_replicas = false;
}

void pipeline_free(struct pipeline *pipeline) {
    pipeline_clear(pipeline);
    buffer_free(&pipeline->wire);
    buffer_free(&pipeline->commands);
}

void command_reset(struct command *command) {
    freeReplyObject(command->reply);
    command->reply = NULL;
    command->sunk_size = 0;
    command->is_answered = false;
}

// The first line of a reply.
struct line {
    char type;
    long long count; // of a bulk string's bytes or an array's elements; -1 for nil
};

// The '\r' after the digits ends the conversion.
static bool parse_count(struct span digits, long long *count) {
    if (digits.size > 10 || (digits.data[0] != '-' && !isdigit((unsigned char)digits.data[0]))) {
        return false;
    }
    char *end;
    *count = strtoll(digits.data, &end, 10);
    return end == digits.data + digits.size && *count >= -1;
}

static enum decoding take_line(struct span *input, struct line *line) {
    if (input->size == 0) {
        return DECODING_NEEDS_MORE;
    }
    *line = (struct line){.type = input->data[0]};
    bool has_count = line->type == '$' || line->type == '*';
    if (!has_count && line->type != '+' && line->type != '-' && line->type != ':') {
        return DECODING_MALFORMED;
    }
    const char *end = memchr(input->data, '\r', MIN(input->size, MAX_LINE_SIZE));
    if (!end || end + 1 == input->data + input->size) {
        return input->size > MAX_LINE_SIZE ? DECODING_MALFORMED : DECODING_NEEDS_MORE;
    }
    struct span text = {input->data + 1, (size_t)(end - input->data) - 1};
    if (end[1] != '\n' || (has_count && !parse_count(text, &line->count))) {
        return DECODING_MALFORMED;
    }
    *input = span_after(*input, text.size + 3);
    return DECODING_DONE;
}

static enum decoding take_line_end(struct span *input) {
    if (input->size < 2) {
        return DECODING_NEEDS_MORE;
    }
    bool is_line_end = span_starts_with(*input, "\r\n");
    *input = span_after(*input, 2);
    return is_line_end ? DECODING_DONE : DECODING_MALFORMED;
}

static enum decoding skip_bulk(struct span *input, size_t size) {
    if (size > MAX_REPLY_SIZE) {
        return DECODING_MALFORMED;
    }
    if (size > input->size) {
        return DECODING_NEEDS_MORE;
    }
    *input = span_after(*input, size);
    return take_line_end(input);
}

// Passes over a whole reply, and counts the elements of its arrays.
// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than MAX_DEPTH
static enum decoding skip_reply(struct span *input, int depth, long long *element_count) {
    struct line line;
    enum decoding status = take_line(input, &line);
    if (status != DECODING_DONE || line.count < 0) {
        return status;
    }
    if (line.type == '$') {
        return skip_bulk(input, (size_t)line.count);
    }
    *element_count += line.count;
    if (line.count > 0 && (depth == MAX_DEPTH || *element_count > MAX_ELEMENTS)) {
        return DECODING_MALFORMED;
    }
    for (long long i = 0; i < line.count && status == DECODING_DONE; i++) {
        status = skip_reply(input, depth + 1, element_count);
    }
    return status;
}

static enum decoding take_object(struct decoder *decoder, struct span *input,
                                 struct command *command) {
    struct span rest = *input;
    enum decoding status = skip_reply(&rest, 0, &(long long){0});
    if (status != DECODING_DONE) {
        return input->size > MAX_REPLY_SIZE ? DECODING_MALFORMED : status;
    }
    if (!decoder->reader) {
        decoder->reader = redisReaderCreate();
    }
    void *reply = NULL;
    if (!decoder->reader ||
        redisReaderFeed(decoder->reader, input->data, input->size - rest.size) != REDIS_OK ||
        redisReaderGetReply(decoder->reader, &reply) != REDIS_OK || !reply) {
        return DECODING_MALFORMED;
    }
    command->reply = reply;
    *input = rest;
    return DECODING_DONE;
}

static enum decoding take_into_sink(struct decoder *decoder, struct span *input,
                                    struct command *command) {
    if (!decoder->is_sinking) {
        struct line line;
        enum decoding status = take_line(input, &line);
        if (status != DECODING_DONE) {
            return status;
        }
        if (line.count == -1) {
            return DECODING_DONE;
        }
        if (line.count > command->sink_size) {
            return DECODING_MALFORMED;
        }
        decoder->is_sinking = true;
        decoder->sink_remaining = (size_t)line.count;
    }
    size_t size = MIN(input->size, decoder->sink_remaining);
    memcpy(command->sink + command->sunk_size, input->data, size);
    command->sunk_size += (uint32_t)size;
    decoder->sink_remaining -= size;
    *input = span_after(*input, size);

    enum decoding status = take_line_end(input);
    decoder->is_sinking = status == DECODING_NEEDS_MORE;
    return status;
}

enum decoding decoder_take(struct decoder *decoder, struct span *input, struct command *command) {
    if (input->size == 0) {
        return DECODING_NEEDS_MORE;
    }
    bool is_for_sink = decoder->is_sinking || (command->sink && input->data[0] == '$');
    enum decoding status = is_for_sink ? take_into_sink(decoder, input, command)
                                       : take_object(decoder, input, command);
    command->is_answered = status == DECODING_DONE;
    return status;
}

void decoder_free(struct decoder *decoder) {
    redisReaderFree(decoder->reader);
    *decoder = (struct decoder){0};
}

// Redis 6 and Kvrocks put words before some codes: "@user_script: 11: -OOM ...", and
// "ERR Invalid argument: WRONGTYPE ...".
static const char *error_code(const char *text) {
    if (span_starts_with(span_of(text), "@user_script:") && strchr(text, '-')) {
        return strchr(text, '-') + 1;
    }
    bool is_wrapped = span_starts_with(span_of(text), "ERR Invalid argument: WRONGTYPE");
    return is_wrapped ? strchr(text, 'W') : text;
}

bool reply_is_error(const redisReply *reply, const char *code) {
    const char *text = reply_is(reply, REDIS_REPLY_ERROR) ? error_code(reply->str) : "";
    size_t size = strlen(code);
    return strncmp(text, code, size) == 0 && (text[size] == '\0' || text[size] == ' ');
}

static const struct {
    const char *code;
    enum error_kind kind;
    const char *meaning;
} lasting[] = {
    {"OOM", ERROR_NO_ROOM, "is out of memory"},
    {"NOAUTH", ERROR_FATAL, "wants a password, in the address or in BFDEDUP_PASSWORD"},
    {"NOPERM", ERROR_FATAL, "denies this user a permission"},
    {"READONLY", ERROR_FATAL, "is a read-only replica"},
    {"MISCONF", ERROR_FATAL, "takes no writes, since it cannot save"},
};

bool refusal_is_passing(const redisReply *reply) {
    static const char *const codes[] = {
        "LOADING",    "BUSY",       "TRYAGAIN",  "CLUSTERDOWN",
        "MASTERDOWN", "NOREPLICAS", "UNBLOCKED", "ERR max number of clients",
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (reply_is_error(reply, codes[i])) {
            return true;
        }
    }
    return false;
}

bool refusal_explain(const redisReply *reply, const char *server, struct error *error) {
    if (!reply_is(reply, REDIS_REPLY_ERROR)) {
        return fail(error, "Redis at %s sent a malformed reply", server);
    }
    if (refusal_is_passing(reply)) {
        return fail_as(error, ERROR_TRANSIENT, "Redis at %s is not ready (%.200s)", server,
                       reply->str);
    }
    for (size_t i = 0; i < COUNT_OF(lasting); i++) {
        if (reply_is_error(reply, lasting[i].code)) {
            return fail_as(error, lasting[i].kind, "Redis at %s %s (%.200s)", server,
                           lasting[i].meaning, reply->str);
        }
    }
    return fail(error, "Redis at %s refused a command (%.200s)", server, reply->str);
}
