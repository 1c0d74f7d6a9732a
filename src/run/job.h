// One line of --exec: its command's arguments and input, and what it needs after its batch is gone.
#pragma once

#include "base/buffer.h"
#include "input/rejects.h"
#include "run/batch.h"
#include "run/line_list.h"

#include <limits.h>

// Set line.settings and record_fd = -1, and leave the rest zero. It can be used again and again.
struct job {
    struct line_list line; // of one
    const char *file_name;
    uint64_t line_number;

    // The record with its terminator. A long one lies in a scratch file.
    size_t record_size;
    char record[PIPE_BUF];
    int record_fd;
};

// Fills `arguments` with those of the command for this URL, and a NULL; they point into it and into
// the command. Fails, with the cause alone, if the URL could not be passed as plain text.
bool job_arguments(char *const *command, struct span url, struct buffer *arguments,
                   struct error *error);

// Makes it the job of a line of a batch that has origins.
bool job_begin(struct job *job, const struct batch *batch, uint32_t line, char terminator,
               struct error *error);

// A descriptor that holds the whole record already, so that nobody has to wait for the command to
// read it. The caller closes it. -1 on failure.
int job_open_input(const struct job *job, struct error *error);

bool job_reject(const struct job *job, struct rejects *rejects, struct error *error);

void job_end(struct job *job);
