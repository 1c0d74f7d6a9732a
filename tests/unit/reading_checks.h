// Assertions on what a reader gives.
#pragma once

#include "reading.h"
#include "text_checks.h"

#include <fcntl.h>

// Lists have "|" after each item. What is left out must be empty, but one of `keys` and `texts`
// may stand for both.
struct expected {
    const char *keys;
    const char *texts;
    const char *reports;
    const char *hints;
    const char *origins;
    const char *header;
    uint64_t blank_count;
};

#define EXPECT(...) ((struct expected){__VA_ARGS__})
#define PLAIN ((struct reader_options){0})
#define KEYED(...) ((struct reader_options){.key = {__VA_ARGS__}})
#define AT "standard input:"

// Also frees the reading.
static inline void assert_reading(struct reading *reading, struct expected expected) {
    assert_true(reading->is_good);
    assert_text(&reading->reports, expected.reports);
    if (expected.keys || !expected.texts) {
        assert_text(&reading->keys, expected.keys);
    }
    if (expected.texts) {
        assert_text(&reading->texts, expected.texts);
    }
    assert_text(&reading->hints, expected.hints);
    assert_text(&reading->origins, expected.origins);
    assert_text(&reading->header, expected.header);
    assert_int_equal(reading->blank_count, expected.blank_count);

    uint64_t report_count = 0;
    for (size_t i = 0; i < reading->reports.size; i++) {
        report_count += reading->reports.data[i] == '|';
    }
    assert_int_equal(reading->error_count, report_count);
    reading_free(reading);
}

// From a file, and from a pipe in pieces of several sizes.
static inline void check_bytes(struct reader_options options, struct span input,
                               struct expected expected) {
    static const size_t piece_sizes[] = {0, 1, 2, 3, 7, 61, LARGEST_PIECE};
    options.wants_origins = expected.origins != NULL;
    for (size_t i = 0; i < COUNT_OF(piece_sizes); i++) {
        if (piece_sizes[i] == 0 || input.size / piece_sizes[i] < 20000) {
            struct reading reading;
            read_input(&reading, options, input, piece_sizes[i]);
            assert_reading(&reading, expected);
        }
    }
}

static inline void check(struct reader_options options, const char *input,
                         struct expected expected) {
    check_bytes(options, span_of(input), expected);
}

// So many records must come from a pipe that is left open.
static inline void check_live(struct reader_options options, const char *input, uint64_t count) {
    for (size_t piece_size = 1; piece_size <= 2; piece_size++) {
        struct reading reading;
        read_input(&reading, options, span_of(input), piece_size);
        assert_int_equal(reading.live_count, count);
        reading_free(&reading);
    }
}

static inline void check_run(struct reader_options options, struct expected expected) {
    struct reading reading;
    read_named(&reading, options);
    assert_reading(&reading, expected);
}

// A file that has no name but this path, and goes with the process.
struct scratch_file {
    int fd;
    char path[32];
};

static inline struct scratch_file make_file(struct span content) {
    struct scratch_file file = {.fd = open_scratch_file()};
    assert_true(file.fd >= 0 && write_all_at(file.fd, content.data, content.size, 0));
    snprintf(file.path, sizeof file.path, "/dev/fd/%d", file.fd);
    return file;
}

static inline void assert_file(const struct scratch_file *file, struct span expected) {
    struct buffer content = {0};
    char *room = buffer_reserve(&content, expected.size + 1);
    content.size = (size_t)read_all_at(file->fd, room, expected.size + 1, 0);
    assert_span(buffer_span(&content), expected);
    buffer_free(&content);
}

static inline void check_files(struct reader_options options, const char *first, const char *second,
                               struct expected expected) {
    struct scratch_file files[] = {make_file(span_of(first)), make_file(span_of(second))};
    options.paths = (const char *[]){files[0].path, files[1].path};
    options.path_count = 2;
    check_run(options, expected);
    close(files[0].fd);
    close(files[1].fd);
}
