#include "run/job.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define PLACEHOLDER "{}"

static bool has_end_of_options(char *const *command) {
    for (char *const *word = command + 1; *word && strcmp(*word, PLACEHOLDER) != 0; word++) {
        if (strcmp(*word, "--") == 0) {
            return true;
        }
    }
    return false;
}

static bool check_url(char *const *command, struct span url, struct error *error) {
    if (url.size >= ARGUMENT_LIMIT) {
        return fail(error, "the URL is too long for an argument");
    }
    if (memchr(url.data, '\0', url.size)) {
        return fail(error, "the URL holds a NUL, which an argument cannot");
    }
    return !span_starts_with(url, "-") || has_end_of_options(command) ||
           fail(error, "the URL begins with '-' like an option; put -- before it in the command");
}

bool job_arguments(char *const *command, struct span url, struct buffer *arguments,
                   struct error *error) {
    if (!check_url(command, url, error)) {
        return false;
    }
    size_t count = 0;
    while (command[count]) {
        count++;
    }
    size_t list_size = (count + 2) * sizeof(char *);
    arguments->size = 0;
    char **words = buffer_extend(arguments, list_size + url.size + 1);
    char *text = arguments->data + list_size;
    *(char *)mempcpy(text, url.data, url.size) = '\0';
    bool is_placed = false;
    for (size_t i = 0; i < count; i++) {
        bool is_placeholder = i > 0 && strcmp(command[i], PLACEHOLDER) == 0;
        words[i] = is_placeholder ? text : command[i];
        is_placed |= is_placeholder;
    }
    words[count] = is_placed ? NULL : text;
    words[count + 1] = NULL;
    return true;
}

bool job_begin(struct job *job, const struct batch *batch, uint32_t line, char terminator,
               struct error *error) {
    job->claim = batch->work.claims[line];
    job->fingerprint = batch->work.digests[line].fingerprint;
    job->record_fd = job->output_fd = -1;
    job->file_name = batch->origins[line].file_name;
    job->line_number = batch->origins[line].line;
    struct span url = batch->origins[line].url;
    size_t shown = MIN(url.size, sizeof job->url - sizeof "...");
    snprintf(job->url, sizeof job->url, "%.*s%s", (int)shown, url.data,
             shown < url.size ? "..." : "");
    struct span text = batch_line(batch, line);
    job->record_size = text.size + 1;
    if (job->record_size <= sizeof job->record) {
        *(char *)mempcpy(job->record, text.data, text.size) = terminator;
        return true;
    }
    job->record_fd = open_scratch_file();
    return (job->record_fd >= 0 && write_all_at(job->record_fd, text.data, text.size, 0) &&
            write_all_at(job->record_fd, &terminator, 1, text.size)) ||
           fail_errno(error, "cannot keep a long record in $TMPDIR");
}

// An empty pipe always has room for PIPE_BUF bytes.
static int open_filled_pipe(const struct job *job) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return -1;
    }
    bool ok = write_all(ends[1], job->record, job->record_size);
    close(ends[1]);
    if (!ok) {
        close(ends[0]);
    }
    return ok ? ends[0] : -1;
}

int job_open_input(const struct job *job, struct error *error) {
    int fd = job->record_fd < 0 ? open_filled_pipe(job) : fcntl(job->record_fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        fail_errno(error, "cannot make the command's input");
    }
    return fd;
}

// It appends, so that a command that opens /dev/stdout anew does not write over its own output.
bool job_hold_output(struct job *job, struct error *error) {
    job->output_fd = open_scratch_file();
    return (job->output_fd >= 0 && fcntl(job->output_fd, F_SETFL, O_APPEND) == 0) ||
           fail_errno(error, "cannot keep a command's output in $TMPDIR");
}

bool job_reject(const struct job *job, struct rejects *rejects, struct error *error) {
    size_t size = job->record_size - 1;
    if (job->record_fd < 0) {
        rejects_add(rejects, (struct span){job->record, size});
    } else {
        rejects_add_long(rejects, job->record_fd, size, span_of(""));
    }
    return rejects_flush(rejects, error);
}

void job_end(struct job *job) {
    if (job->record_fd >= 0) {
        close(job->record_fd);
    }
    if (job->output_fd >= 0) {
        close(job->output_fd);
    }
}
