// Cuts a coprocess's input into requests. It does no I/O.
#pragma once

#include "base/buffer.h"

enum request_verb {
    REQUEST_HAS,
    REQUEST_ADD,
    REQUEST_CLAIM,
    REQUEST_DONE,
    REQUEST_RELEASE,
    REQUEST_FORGET,
    REQUEST_BAD,
};

struct request {
    enum request_verb verb;
    struct span url;   // never empty; valid until the next requests_room()
    const char *reply; // for REQUEST_BAD. It repeats nothing of the request.
};

// Set the first three, and leave the rest zero. Free the bytes at the end.
struct requests {
    char terminator;
    bool trims;
    size_t max_size; // of a URL

    struct buffer bytes;
    size_t start;     // of the next request
    size_t scanned;   // up to where that has no terminator
    bool is_too_long; // and its first bytes have been dropped
    bool is_input_over;
};

// Where up to `size` more bytes go. Call it only when requests_next() has returned false.
char *requests_room(struct requests *requests, size_t size);

// Takes the bytes that were put there. None is the end of the input, which also ends a request.
void requests_add(struct requests *requests, size_t size);

// False if no whole request is left.
bool requests_next(struct requests *requests, struct request *request);
