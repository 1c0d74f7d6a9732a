#include "redis/decoder.h"

#include <sys/param.h>

#define MAX_REPLY_SIZE (8 * MIB)
#define MAX_LINE_SIZE (16 * KIB)
#define MAX_ELEMENTS 500000
#define MAX_DEPTH 6 // hiredis 0.14 takes no more

struct line {
    char type;
    long long count; // of a bulk string's bytes or an array's elements; -1 for nil
};

static bool parse_count(struct span digits, long long *count) {
    if (span_equal(digits, span_of("-1"))) {
        *count = -1;
        return true;
    }
    *count = 0;
    if (digits.size == 0 || digits.size > 10) {
        return false;
    }
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9') {
            return false;
        }
        *count = *count * 10 + (digits.data[i] - '0');
    }
    return true;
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

static enum decoding skip_reply(struct span *input) {
    long long remaining[MAX_DEPTH + 1] = {1};
    long long element_count = 0;
    for (int depth = 0; depth >= 0;) {
        if (remaining[depth]-- == 0) {
            depth--;
            continue;
        }
        struct line line;
        enum decoding status = take_line(input, &line);
        if (status == DECODING_DONE && line.type == '$' && line.count >= 0) {
            status = skip_bulk(input, (size_t)line.count);
        }
        if (status != DECODING_DONE) {
            return status;
        }
        if (line.type == '*' && line.count > 0) {
            element_count += line.count;
            if (depth == MAX_DEPTH || element_count > MAX_ELEMENTS) {
                return DECODING_MALFORMED;
            }
            remaining[++depth] = line.count;
        }
    }
    return DECODING_DONE;
}

static enum decoding take_object(struct decoder *decoder, struct span *input,
                                 struct command *command) {
    struct span rest = *input;
    enum decoding status = skip_reply(&rest);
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
            command->sunk_size = 0;
            return DECODING_DONE;
        }
        if (line.count < 0 || line.count > command->sink_size) {
            return DECODING_MALFORMED;
        }
        decoder->is_sinking = true;
        decoder->sink_remaining = (size_t)line.count;
        command->sunk_size = 0;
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
    if (decoder->reader) {
        redisReaderFree(decoder->reader);
    }
    *decoder = (struct decoder){0};
}
