// measure OUTPUT COMMAND...: runs the command with its standard output in the file OUTPUT, and
// prints its seconds, its peak resident KiB, and how it ended: a status, or "signal:NAME".
#include "base/clock.h"

#include <bsd/err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    // A file is overwritten rather than emptied, so that no run pays for fresh page cache.
    int output = argc < 3 ? -1 : open(argv[1], O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (output < 0) {
        err(2, "usage: measure OUTPUT COMMAND...");
    }
    int64_t start = clock_steady();
    pid_t child = fork();
    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        execvp(argv[2], argv + 2);
        err(127, "%s", argv[2]);
    }
    int status;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) < 0) {
        err(2, "wait");
    }
    printf("%.6f %ld ", (double)(clock_steady() - start) / SECOND, usage.ru_maxrss);
    if (WIFSIGNALED(status)) {
        printf("signal:%s\n", sigabbrev_np(WTERMSIG(status)));
    } else {
        printf("%d\n", WEXITSTATUS(status));
    }
    struct stat file;
    return fstat(output, &file) == 0 && S_ISREG(file.st_mode) &&
           ftruncate(output, lseek(output, 0, SEEK_CUR)) != 0;
}
