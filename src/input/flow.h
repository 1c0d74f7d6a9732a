// What the stages of reading share. Each adds bytes to a queue, does a bounded amount of work, and
// never waits.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/span.h"

enum flow {
    FLOW_MORE,   // call again, even if nothing was added
    FLOW_WAIT,   // nothing more until the file is readable
    FLOW_END,    // the file is over
    FLOW_FAILED, // the file ends early; what was added up to and with this call is good
};

static inline bool flow_is_over(enum flow flow) {
    return flow == FLOW_END || flow == FLOW_FAILED;
}

// Small enough that text is still in the cache when it is split and hashed.
#define FLOW_STEP (256 * KIB)

// The bytes from `start` to `end` wait to be used.
struct queue {
    char *data;
    size_t start;
    size_t end;
    size_t capacity;
};

// The caller frees its data.
static inline struct queue queue_new(size_t capacity) {
    return (struct queue){.data = reallocate(NULL, capacity, 1), .capacity = capacity};
}

static inline struct span queue_span(const struct queue *queue) {
    return (struct span){queue->data + queue->start, queue->end - queue->start};
}

// How much one step may add at `end`.
static inline size_t queue_room(const struct queue *queue) {
    return MIN(queue->capacity - queue->end, FLOW_STEP);
}

static inline void queue_compact(struct queue *queue) {
    if (queue->start > 0) {
        memmove(queue->data, queue->data + queue->start, queue->end - queue->start);
        queue->end -= queue->start;
        queue->start = 0;
    }
}

// These two take as much as fits, and return its size.
static inline size_t queue_add(struct queue *to, struct span bytes) {
    size_t size = MIN(queue_room(to), bytes.size);
    if (size > 0) {
        memcpy(to->data + to->end, bytes.data, size);
    }
    to->end += size;
    return size;
}

static inline size_t queue_move(struct queue *to, struct queue *from) {
    size_t size = queue_add(to, queue_span(from));
    from->start += size;
    return size;
}

// The bytes of a file, or of something inside one.
struct stream {
    struct queue bytes;
    enum flow flow;          // it may be over while bytes still wait
    struct error error;      // after FLOW_FAILED: the cause, without the file's name
    struct decoder *decoder; // what makes the bytes, in unpack.c; NULL for a file
};

static inline void stream_restart(struct stream *stream) {
    stream->bytes.start = stream->bytes.end = 0;
    stream->flow = FLOW_MORE;
}
