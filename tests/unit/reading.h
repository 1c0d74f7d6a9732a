// Drives a reader for tests and fuzzers, and gathers all that it gives.
#pragma once

#include "base/buffer.h"
#include "base/file.h"
#include "input/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

// A string literal that may hold NULs.
#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1})

// What any pipe takes without blocking.
#define LARGEST_PIECE 4096

struct reading {
    struct reader *reader;
    int pipe_fd;
    enum reader_status status;
    struct error failure;

    // Each item of these is followed by "|".
    struct buffer keys;
    struct buffer texts;
    struct buffer reports;
    struct buffer hints;
    struct buffer origins; // each as "file:line:url", if they are wanted
    struct buffer header;
    bool wants_origins;
    uint64_t record_count;
    uint64_t blank_count;
    uint64_t error_count;
    size_t held;
    int awaited_fd;
    double progress;
};

static inline void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "broken: %s\n", what);
        abort();
    }
}

static inline void add_item(struct buffer *list, struct span item) {
    buffer_append(list, item.data, item.size);
    buffer_append(list, "|", 1);
}

static inline void note_report(void *reading, const char *message) {
    add_item(&((struct reading *)reading)->reports, span_of(message));
}

static inline void note_hint(void *reading, const char *message) {
    add_item(&((struct reading *)reading)->hints, span_of(message));
}

static inline void reading_start(struct reading *reading, struct reader_options options) {
    *reading = (struct reading){.pipe_fd = -1, .wants_origins = options.wants_origins};
    options.context = reading;
    options.report = note_report;
    options.hint = note_hint;
    struct error error;
    require(key_options_check(&options.key, &error), error.message);
    reading->reader = reader_open(&options);
}

// Reads until the reader is idle or done.
static inline void reading_drain(struct reading *reading) {
    static struct chunk chunk;
    do {
        reading->status = reader_next(reading->reader, &chunk, &reading->failure);
        for (size_t i = 0; i < chunk.count; i++) {
            require(chunk.records[i].key.size > 0, "a key is never empty");
            add_item(&reading->keys, chunk.records[i].key);
            add_item(&reading->texts, chunk.records[i].text);
            if (reading->wants_origins) {
                const struct origin *origin = &chunk.origins[i];
                buffer_printf(&reading->origins, "%s:%zu:", origin->file_name,
                              (size_t)origin->line);
                add_item(&reading->origins, origin->url);
            }
        }
        reading->record_count += chunk.count;
        reading->blank_count += chunk.blank_count;
        reading->error_count += chunk.error_count;
        require(chunk.memory >= reading->held, "the memory that is told never falls");
        reading->held = chunk.memory;
        reading->header.size = 0;
        buffer_append(&reading->header, chunk.header.data, chunk.header.size);
        reading->awaited_fd = chunk.fd;
        reading->progress = chunk.progress;
    } while (reading->status == READER_MORE);
}

static inline void reading_finish(struct reading *reading) {
    if (reading->pipe_fd >= 0) {
        close(reading->pipe_fd);
    }
    reading_drain(reading);
    reader_close(reading->reader);
}

static inline void reading_free(struct reading *reading) {
    buffer_free(&reading->keys);
    buffer_free(&reading->texts);
    buffer_free(&reading->reports);
    buffer_free(&reading->hints);
    buffer_free(&reading->origins);
    buffer_free(&reading->header);
}

static inline void become_standard_input(int fd) {
    require(fd >= 0 && dup2(fd, STDIN_FILENO) == STDIN_FILENO, "standard input is replaced");
    if (fd != STDIN_FILENO) {
        close(fd);
    }
}

static inline void reading_start_on_pipe(struct reading *reading, struct reader_options options) {
    int ends[2];
    require(pipe(ends) == 0, "a pipe is made");
    become_standard_input(ends[0]);
    reading_start(reading, options);
    reading->pipe_fd = ends[1];
}

// Lets the reader see each piece on its own.
static inline void reading_feed(struct reading *reading, struct span input, size_t piece_size) {
    while (input.size > 0 && reading->status != READER_END) {
        size_t size = MIN(input.size, piece_size);
        require(write_all(reading->pipe_fd, input.data, size), "the pipe takes a piece");
        reading_drain(reading);
        input = span_after(input, size);
    }
}

// Reads standard input: a pipe that gets the input in pieces or, for size 0, a regular file.
static inline void read_input(struct reading *reading, struct reader_options options,
                              struct span input, size_t piece_size) {
    if (piece_size > 0) {
        reading_start_on_pipe(reading, options);
        reading_feed(reading, input, piece_size);
    } else {
        become_standard_input(open_scratch_file());
        require(write_all_at(STDIN_FILENO, input.data, input.size, 0), "the file is written");
        reading_start(reading, options);
    }
    reading_finish(reading);
}
