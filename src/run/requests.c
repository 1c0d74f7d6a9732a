#include "run/requests.h"

#include "key/text.h"

// For the verb, its space, and what trimming takes away.
#define FRAME_SIZE 16

static const char *const VERB_NAMES[REQUEST_BAD] = {
    [REQUEST_HAS] = "has",   [REQUEST_ADD] = "add",         [REQUEST_CLAIM] = "claim",
    [REQUEST_DONE] = "done", [REQUEST_RELEASE] = "release", [REQUEST_FORGET] = "forget",
};

static struct request bad_request(const char *reply) {
    return (struct request){.verb = REQUEST_BAD, .reply = reply};
}

static enum request_verb verb_named(struct span name) {
    enum request_verb verb = 0;
    while (verb < REQUEST_BAD && !span_equal(name, span_of(VERB_NAMES[verb]))) {
        verb++;
    }
    return verb;
}

static struct request parse(const struct requests *requests, struct span line) {
    if (requests->is_too_long || line.size > requests->max_size + FRAME_SIZE) {
        return bad_request("error the request is too long");
    }
    if (trim(line).size == 0) {
        return bad_request("error the request is empty");
    }
    const char *space = span_find(line, ' ');
    enum request_verb verb = verb_named(trim(span_between(line.data, space)));
    if (verb == REQUEST_BAD) {
        return bad_request("error a request is has, add, claim, done, release or forget, "
                           "one space and a URL");
    }
    struct span url = span_between(space + (space < span_end(line)), span_end(line));
    url = requests->trims ? trim(url) : url;
    if (url.size == 0) {
        return bad_request("error the request has no URL");
    }
    return url.size > requests->max_size ? bad_request("error the request is too long")
                                         : (struct request){.verb = verb, .url = url};
}

char *requests_room(struct requests *requests, size_t size) {
    struct buffer *bytes = &requests->bytes;
    if (bytes->size - requests->start > requests->max_size + FRAME_SIZE) {
        requests->is_too_long = true;
        requests->start = bytes->size;
    }
    if (requests->start > 0) {
        bytes->size -= requests->start;
        memmove(bytes->data, bytes->data + requests->start, bytes->size);
        requests->start = 0;
    }
    requests->scanned = bytes->size;
    return buffer_reserve(bytes, size);
}

void requests_add(struct requests *requests, size_t size) {
    requests->bytes.size += size;
    requests->is_input_over = size == 0;
    if (size == 0 && (requests->bytes.size > 0 || requests->is_too_long)) {
        buffer_append(&requests->bytes, &requests->terminator, 1);
    }
}

bool requests_next(struct requests *requests, struct request *request) {
    struct buffer *bytes = &requests->bytes;
    size_t unscanned = bytes->size - requests->scanned;
    const char *end =
        unscanned ? memchr(bytes->data + requests->scanned, requests->terminator, unscanned) : NULL;
    if (!end) {
        return false;
    }
    *request = parse(requests, span_between(bytes->data + requests->start, end));
    requests->start = requests->scanned = (size_t)(end + 1 - bytes->data);
    requests->is_too_long = false;
    return true;
}
