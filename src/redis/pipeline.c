// Writes commands, reads replies, and says what an error reply means.
//
// hiredis reads the replies, but for strings that have a sink. Those go straight there: by way of
// its buffer, reading them takes up to 60% more of the processor.
#include "redis/pipeline.h"

#define MAX_REPLY_SIZE (12 * MIB) // with the pointers to its elements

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

#if HIREDIS_MAJOR >= 1
typedef size_t element_count;
#else
typedef int element_count;
#endif

// hiredis would allocate for any number of elements that a header names.
static void *create_bounded_array(const redisReadTask *task, element_count count) {
    struct decoder *decoder = task->privdata;
    decoder->reply_size += (size_t)count * sizeof(redisReply *);
    return decoder->reply_size <= MAX_REPLY_SIZE ? decoder->own_functions->createArray(task, count)
                                                 : NULL;
}

static bool start_reader(struct decoder *decoder) {
    decoder->reader = redisReaderCreate();
    if (!decoder->reader) {
        return false;
    }
    decoder->own_functions = decoder->reader->fn;
    decoder->functions = *decoder->own_functions;
    decoder->functions.createArray = create_bounded_array;
    decoder->reader->fn = &decoder->functions;
    decoder->reader->privdata = decoder;
    return true;
}

// hiredis gets a line at a time, so that it takes nothing of the next reply, which may have a sink.
static enum decoding take_object(struct decoder *decoder, struct span *input,
                                 struct command *command) {
    if (!decoder->reader && !start_reader(decoder)) {
        return DECODING_MALFORMED;
    }
    void *reply = NULL;
    while (!reply && input->size > 0) {
        const char *newline = memchr(input->data, '\n', input->size);
        size_t size = newline ? (size_t)(newline + 1 - input->data) : input->size;
        bool is_huge_string =
            decoder->reply_size == 0 && input->data[0] == '$' && size > strlen("$12345678\r\n");
        decoder->reply_size += size;
        if (is_huge_string || decoder->reply_size > MAX_REPLY_SIZE ||
            redisReaderFeed(decoder->reader, input->data, size) != REDIS_OK ||
            redisReaderGetReply(decoder->reader, &reply) != REDIS_OK) {
            return DECODING_MALFORMED;
        }
        *input = span_after(*input, size);
    }
    // It does not check that a string ends where its line does.
    if (reply && (input->data[-1] != '\n' || decoder->reader->pos < decoder->reader->len)) {
        freeReplyObject(reply);
        return DECODING_MALFORMED;
    }
    command->reply = reply;
    decoder->reply_size = reply ? 0 : decoder->reply_size;
    return reply ? DECODING_DONE : DECODING_NEEDS_MORE;
}

static enum decoding take_into_sink(struct decoder *decoder, struct span *input,
                                    struct command *command) {
    size_t size = MIN(input->size, decoder->sink_remaining);
    memcpy(command->sink + command->sunk_size, input->data, size);
    command->sunk_size += (uint32_t)size;
    decoder->sink_remaining -= size;
    *input = span_after(*input, size);
    if (input->size < 2) {
        return DECODING_NEEDS_MORE;
    }
    bool is_line_end = span_starts_with(*input, "\r\n");
    *input = span_after(*input, 2);
    decoder->is_sinking = false;
    return is_line_end ? DECODING_DONE : DECODING_MALFORMED;
}

// Takes "$SIZE\r\n", and what has come of the string.
static enum decoding start_sinking(struct decoder *decoder, struct span *input,
                                   struct command *command) {
    const char *newline = memchr(input->data, '\n', MIN(input->size, MAX_DIGITS));
    if (!newline) {
        return input->size < MAX_DIGITS ? DECODING_NEEDS_MORE : DECODING_MALFORMED;
    }
    char digits[MAX_DIGITS] = "";
    memcpy(digits, input->data + 1, (size_t)(newline - input->data));
    char *end;
    long long size = strtoll(digits, &end, 10);
    if (size < -1 || size > command->sink_size || end == digits || strcmp(end, "\r\n") != 0) {
        return DECODING_MALFORMED;
    }
    *input = span_after(*input, (size_t)(newline + 1 - input->data));
    decoder->is_sinking = size >= 0;
    decoder->sink_remaining = (size_t)MAX(size, 0);
    return size < 0 ? DECODING_DONE : take_into_sink(decoder, input, command);
}

enum decoding decoder_take(struct decoder *decoder, struct span *input, struct command *command) {
    if (input->size == 0) {
        return DECODING_NEEDS_MORE;
    }
    bool starts_string = decoder->reply_size == 0 && input->data[0] == '$';
    enum decoding status = decoder->is_sinking ? take_into_sink(decoder, input, command)
                           : command->sink && starts_string ? start_sinking(decoder, input, command)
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
    {"DENIED", ERROR_FATAL, "refuses this client"},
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
            return fail_as(error, lasting[i].kind, "Redis at %s %s (%.400s)", server,
                           lasting[i].meaning, reply->str);
        }
    }
    return fail(error, "Redis at %s refused a command (%.200s)", server, reply->str);
}
