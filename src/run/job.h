// One line of --exec, and what its command is given: the arguments, the input and the output.
#pragma once

#include "input/rejects.h"
#include "run/batch.h"

#include <limits.h>

#define ARGUMENT_LIMIT (128 * KIB) // Linux's, with the NUL

// What a line needs while its command runs, when its batch may be gone.
struct job {
    claim_handle claim;
    uint64_t fingerprint;
    uint32_t site_number; // in the schedule, if there is one
    const char *file_name;
    uint64_t line_number;
    char url[1024]; // for a message; a longer one is cut

    // The record with its terminator. A long one lies in a scratch file.
    size_t record_size;
    char record[PIPE_BUF];
    int record_fd; // or -1

    int output_fd; // the scratch file that holds its standard output; or -1
};

// Fills `arguments` with those of the command for this URL, and a NULL; they point into it and into
// the command. Fails, with the cause alone, if the URL could not be passed as plain text.
bool job_arguments(char *const *command, struct span url, struct buffer *arguments,
                   struct error *error);

// Call job_end() after a failure too.
bool job_begin(struct job *job, const struct batch *batch, uint32_t line, char terminator,
               struct error *error);
void job_end(struct job *job);

// A descriptor that holds the whole record already, so that nobody has to wait for the command to
// read it. -1 on failure.
int job_open_input(const struct job *job, struct error *error);

// Opens its output_fd.
bool job_hold_output(struct job *job, struct error *error);

bool job_reject(const struct job *job, struct rejects *rejects, struct error *error);
