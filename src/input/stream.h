// The bytes of a file, or of something inside one. Those at hand lie in one block, which moves only
// when the stream is refilled.
#pragma once

#include "input/options.h"

// Small enough that text is still in the cache when it is split and hashed.
#define STREAM_STEP (256 * KIB)

// A search may read this far past the end.
#define STREAM_PADDING 64

#define NOTHING_KEPT UINT64_MAX

// What all the streams of a reader share.
struct intake {
    const struct reader_options *options;
    bool is_stopped; // every stream then fails, so that all calls return soon
    size_t memory;
    size_t most_memory;    // so far
    size_t library_memory; // the share of libarchive
};

// As the options' `pause`.
bool intake_pause(struct intake *intake, int fd);

// Sets one holder's share of the memory. Call it before more is taken.
void intake_hold(struct intake *intake, size_t *share, size_t size);

enum flow {
    FLOW_MORE,
    FLOW_END,
    FLOW_FAILED, // it ends early; the bytes so far are good
};

struct stream {
    struct intake *intake;
    // Adds up to stream_room() bytes, or none. It may wait.
    enum flow (*fill)(struct stream *stream);
    struct stream *packed; // what `fill` makes them from, or NULL
    int fd;                // -1 unless it is a file

    char *data; // with the byte before the start, and a NUL after the end
    size_t start;
    size_t end;
    size_t capacity;
    uint64_t dropped; // the offset of `data`
    uint64_t kept;    // an offset before the start, from which no byte may be dropped
    bool has_nul;     // in all that has come

    enum flow flow;     // it may be over while bytes are still at hand
    struct error error; // after FLOW_FAILED: the cause, without the file's name
};

// Like fail(), for a function that returns a flow.
#define FAIL_FLOW(stream, ...) (fail(&(stream)->error, __VA_ARGS__), (enum flow)FLOW_FAILED)

void stream_open(struct stream *stream, struct intake *intake, struct stream *packed,
                 enum flow (*fill)(struct stream *));

// "-" is standard input. A file that cannot be opened is a stream that has failed.
void stream_open_file(struct stream *stream, struct intake *intake, const char *path);

void stream_close(struct stream *stream);

// Waits for more bytes, or for the end. False if the stream was over or full already.
bool stream_refill(struct stream *stream);

// Whether it is a file that would have to be waited for.
bool stream_is_idle(const struct stream *stream);

// Refills a file without a pause. False unless that has brought all that there is for now.
bool stream_take_arrived(struct stream *stream);

// Whether it holds more than a record may be, so that no room can be made.
bool stream_is_full(const struct stream *stream);

static inline struct span stream_span(const struct stream *stream) {
    return (struct span){stream->data + stream->start, stream->end - stream->start};
}

static inline uint64_t stream_offset(const struct stream *stream) {
    return stream->dropped + stream->start;
}

static inline size_t stream_room(const struct stream *stream) {
    return MIN(stream->capacity - stream->end, STREAM_STEP);
}

// For `fill`: adds as much as fits, and returns the rest.
struct span stream_add(struct stream *stream, struct span bytes);
