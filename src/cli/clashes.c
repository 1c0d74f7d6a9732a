#include "cli/clashes.h"

#include <unistd.h>

// "-" is the standard stream `fd`.
static bool stat_regular(const char *path, int fd, struct stat *status) {
    return path && (strcmp(path, "-") == 0 ? fstat(fd, status) : stat(path, status)) == 0 &&
           S_ISREG(status->st_mode);
}

static bool is_same_file(const char *read_path, const char *written_path) {
    struct stat read;
    struct stat written;
    return stat_regular(written_path, STDOUT_FILENO, &written) &&
           stat_regular(read_path, STDIN_FILENO, &read) && is_one_inode(&read, &written);
}

// The name of the input that is this file, or NULL.
static const char *input_that_is(const struct reader_options *input, const char *written_path) {
    for (size_t i = 0; i < input->path_count; i++) {
        if (is_same_file(input->paths[i], written_path)) {
            return strcmp(input->paths[i], "-") == 0 ? "standard input" : input->paths[i];
        }
    }
    bool reads_standard_input = input->path_count == 0 && input->literal_count == 0;
    return reads_standard_input && is_same_file("-", written_path) ? "standard input" : NULL;
}

// A file that is written while it is read would grow for ever.
static bool check_not_read(const struct options *options, const char *path, const char *part,
                           struct error *error) {
    const char *input = input_that_is(&options->input, path);
    return !input || fail(error, "%s: the input is also %s", input, part);
}

bool check_clashes(const struct options *options, bool prints, struct error *error) {
    const char *rejects_path = options->input.rejects_path;
    if (is_same_file(options->local, "-") || is_same_file(options->local, rejects_path)) {
        return fail(error, "%s: the filter's file is also an output", options->local);
    }
    return check_not_read(options, prints ? "-" : NULL, "the output", error) &&
           check_not_read(options, rejects_path, "the rejects file", error) &&
           check_not_read(options, options->local, "the filter's file", error);
}

const char *stats_file_clash(const struct options *options) {
    // For this option "-" is a file's name, and not standard output.
    const char *path = strcmp(options->stats_path, "-") == 0 ? "./-" : options->stats_path;
    // The filter may not be made yet.
    if (options->local &&
        (strcmp(options->local, options->stats_path) == 0 || is_same_file(options->local, path))) {
        return "the filter's file";
    }
    if (input_that_is(&options->input, path)) {
        return "an input";
    }
    return is_same_file(options->input.rejects_path, path) ? "the rejects file" : NULL;
}
