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
    struct chunk *chunk;
    bool is_good;
    struct error failure;

    // Of a pipe, which gets its next piece whenever the reader waits.
    int pipe_fd;
    struct span unsent;
    size_t piece_size;
    uint64_t live_count; // of the records that had come before it was closed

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
    uint64_t skipped_count;
    uint64_t error_count;
    size_t held;
    struct buffer shares; // the progress at each chunk that has records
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

static inline bool note_chunk(void *context, struct chunk *chunk) {
    struct reading *reading = context;
    for (size_t i = 0; i < chunk->count; i++) {
        require(chunk->records[i].key.size > 0, "a key is never empty");
        add_item(&reading->keys, chunk->records[i].key);
        add_item(&reading->texts, chunk->records[i].text);
        if (reading->wants_origins) {
            const struct origin *origin = &chunk->origins[i];
            buffer_printf(&reading->origins, "%s:%zu:", origin->file_name, (size_t)origin->line);
            add_item(&reading->origins, origin->url);
        }
    }
    if (chunk->count > 0) {
        buffer_printf(&reading->shares, "%.2f|", chunk->progress);
    }
    reading->record_count += chunk->count;
    reading->blank_count += chunk->blank_count;
    reading->skipped_count += chunk->skipped_count;
    reading->error_count += chunk->error_count;
    reading->header.size = 0;
    buffer_append(&reading->header, chunk->header.data, chunk->header.size);
    chunk_clear(chunk);
    return true;
}

// Pieces of an odd size go by the short cut, where the reader allows it.
static inline bool send_piece(void *context, int fd, size_t memory) {
    struct reading *reading = context;
    require(memory >= reading->held, "the memory that is told never falls");
    reading->held = memory;
    if (fd >= 0 && reading->unsent.size == 0) {
        reading->live_count = reading->record_count;
        require(close(reading->pipe_fd) == 0, "the reader waits only for an open pipe");
        reading->pipe_fd = -1;
    } else if (fd >= 0) {
        size_t size = MIN(reading->unsent.size, reading->piece_size);
        require(write_all(reading->pipe_fd, reading->unsent.data, size), "the pipe takes a piece");
        reading->unsent = span_after(reading->unsent, size);
        if (reading->piece_size % 2 == 1 && reader_take_arrived(reading->reader)) {
            note_chunk(reading, reading->chunk);
        }
    }
    return true;
}

static inline void reading_run(struct reading *reading, struct reader_options options) {
    static struct chunk chunk;
    reading->chunk = &chunk;
    reading->wants_origins = options.wants_origins;
    options.context = reading;
    options.report = note_report;
    options.hint = note_hint;
    options.take = note_chunk;
    options.pause = send_piece;
    struct error error;
    require(key_options_check(&options.key, &error), error.message);
    reading->reader = reader_open(&options, &chunk);
    reading->is_good = reader_run(reading->reader, &reading->failure);
    reader_close(reading->reader);
    if (reading->pipe_fd >= 0) {
        close(reading->pipe_fd);
    }
}

// Reads the files or the literals that the options name.
static inline void read_named(struct reading *reading, struct reader_options options) {
    *reading = (struct reading){.pipe_fd = -1};
    reading_run(reading, options);
}

static inline void reading_free(struct reading *reading) {
    buffer_free(&reading->keys);
    buffer_free(&reading->texts);
    buffer_free(&reading->reports);
    buffer_free(&reading->hints);
    buffer_free(&reading->origins);
    buffer_free(&reading->header);
    buffer_free(&reading->shares);
}

static inline void become_standard_input(int fd) {
    require(fd >= 0 && dup2(fd, STDIN_FILENO) == STDIN_FILENO, "standard input is replaced");
    if (fd != STDIN_FILENO) {
        close(fd);
    }
}

// Reads standard input: a pipe that gets the input in pieces or, for size 0, a regular file.
static inline void read_input(struct reading *reading, struct reader_options options,
                              struct span input, size_t piece_size) {
    int ends[2] = {-1, -1};
    require(piece_size == 0 || pipe(ends) == 0, "a pipe is made");
    become_standard_input(piece_size > 0 ? ends[0] : open_scratch_file());
    require(piece_size > 0 || write_all_at(STDIN_FILENO, input.data, input.size, 0),
            "the file is written");
    *reading = (struct reading){.pipe_fd = ends[1], .unsent = input, .piece_size = piece_size};
    reading_run(reading, options);
}
