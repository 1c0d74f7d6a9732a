// Each line is exactly one request, the same however the bytes are cut into reads, and a refusal
// is one line.
#include "run/requests.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_URL_SIZE 40

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
    if (!condition) {
        abort();
    }
}

static void describe(const struct request *request, char terminator, struct buffer *transcript) {
    struct span text = request->verb == REQUEST_BAD ? span_of(request->reply) : request->url;
    require(text.size > 0 && !memchr(text.data, terminator, text.size));
    require(request->verb == REQUEST_BAD ? span_starts_with(text, "error ")
                                         : text.size <= MAX_URL_SIZE);
    buffer_printf(transcript, "%d %zu ", request->verb, text.size);
    buffer_append(transcript, text.data, text.size);
}

// Returns the number of requests.
static size_t parse(struct requests requests, struct span input, size_t step,
                    struct buffer *transcript) {
    size_t count = 0;
    while (!requests.is_input_over) {
        size_t size = MIN(step, input.size);
        memcpy(requests_room(&requests, step), input.data, size);
        requests_add(&requests, size);
        require(requests.bytes.size <= 2 * (size_t)MAX_URL_SIZE + step);
        input = span_after(input, size);
        for (struct request request; requests_next(&requests, &request); count++) {
            describe(&request, requests.terminator, transcript);
        }
    }
    buffer_free(&requests.bytes);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) {
        return 0;
    }
    struct requests requests = {
        .terminator = data[0] & 1 ? '\0' : '\n', .trims = data[0] & 2, .max_size = MAX_URL_SIZE};
    struct span input = {(const char *)data + 1, size - 1};
    size_t line_count = input.data[input.size - 1] != requests.terminator;
    for (size_t i = 0; i < input.size; i++) {
        line_count += input.data[i] == requests.terminator;
    }
    struct buffer whole = {0};
    struct buffer cut = {0};
    require(parse(requests, input, size, &whole) == line_count);
    require(parse(requests, input, 1 + data[0] / 4, &cut) == line_count);
    require(span_equal(buffer_span(&whole), buffer_span(&cut)));
    buffer_free(&whole);
    buffer_free(&cut);
    return 0;
}
