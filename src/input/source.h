// The bytes of one file, pipe or terminal. Messages give the cause, without the file's name.
#pragma once

#include "base/error.h"
#include "input/flow.h"

#include <stdint.h>
#include <sys/stat.h>

struct source {
    int fd; // -1 when closed
    bool is_inherited;
    bool is_regular;
    uint64_t bytes_read; // from every file so far
};

// In all of these, the path "-" is standard input.
const char *source_name(const char *path);
bool source_stat(const char *path, struct stat *status);
bool source_open(struct source *source, const char *path, struct error *error);

void source_close(struct source *source);
enum flow source_read(struct source *source, struct queue *out, struct error *error);
