#include "cli/hints.h"

#include "base/file.h"
#include "cli/report.h"

#include <unistd.h>

void warn_of_misplaced_input(const struct reader_options *input) {
    for (size_t i = 0; i < input->path_count; i++) {
        if (strstr(input->paths[i], "://") && access(input->paths[i], F_OK) != 0) {
            report_message("warning: a URL is given in place of a file, but nothing is fetched; "
                           "to read what it holds, use: curl -fsSL URL | bfdedup ...");
            return;
        }
    }
}

// Those who come from anew name the list of seen lines, and give the new ones on standard input.
static bool leaves_standard_input(const struct reader_options *input) {
    struct stat stream;
    struct stat file;
    if (input->path_count == 0 || fstat(STDIN_FILENO, &stream) != 0) {
        return false;
    }
    for (size_t i = 0; i < input->path_count; i++) {
        const char *path = input->paths[i];
        if (strcmp(path, "-") == 0 || (stat(path, &file) == 0 && is_one_inode(&file, &stream))) {
            return false;
        }
    }
    // Cron gives a pipe that is empty and closed, and a shell's loop a file that it has begun.
    struct pollfd pipe = {STDIN_FILENO, POLLIN, 0};
    if (S_ISFIFO(stream.st_mode)) {
        return poll(&pipe, 1, 0) == 0 || (pipe.revents & POLLIN);
    }
    return S_ISREG(stream.st_mode) && stream.st_size > 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
}

void hint_at_standard_input(const struct reader_options *input) {
    if (leaves_standard_input(input)) {
        report_message("hint: standard input was not read, since a file is named; add - to read it "
                       "too, or see \"Moving from anew\" in bfdedup-guide(7)");
    }
}
