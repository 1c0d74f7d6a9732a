// paced SEED SECONDS WORKERS COMMAND...: gives each of that many processes 50 new lines a second,
// one at a time, whether or not it keeps up. Prints the median, the 99th percentile and the
// longest of the milliseconds from when a line was due to be sent until it came back.
//
// Each process first answers a line that is not timed. SEED must be new to the filter.
#include "base/clock.h"
#include "base/memory.h"
#include "tools/child.h"
#include "tools/urls.h"

#include <pthread.h>

#define LINES_A_SECOND 50
#define MOST_LOST 2 // to false positives
#define PATIENCE_SECONDS 120
#define UNANSWERED INT64_MAX

struct worker {
    pthread_t thread;
    struct child child;
};

static uint64_t seed;
static uint64_t worker_count;
static uint64_t line_count;
static int64_t start;
static int64_t *delays; // by the line's id

static int64_t due_time(uint64_t id) {
    return start + (int64_t)(id * SECOND / (LINES_A_SECOND * worker_count));
}

static void send_line(const struct worker *worker, uint64_t id) {
    char url[URL_MAX_SIZE];
    child_write(&worker->child, url, put_url(url, seed, id));
}

static void *note_delays(void *context) {
    const struct worker *worker = context;
    for (char line[URL_MAX_SIZE]; fgets(line, sizeof line, worker->child.output);) {
        uint64_t id;
        if (!identify_url(line, seed, &id) || id >= line_count || delays[id] != UNANSWERED) {
            errx(1, "a wrong line: %s", line);
        }
        delays[id] = clock_steady() - due_time(id);
    }
    return NULL;
}

static void start_workers(struct worker *workers, char **command) {
    for (uint64_t i = 0; i < worker_count; i++) {
        workers[i].child = child_start(command);
        send_line(&workers[i], line_count + i);
    }
    for (uint64_t i = 0; i < worker_count; i++) {
        char line[URL_MAX_SIZE];
        child_read_line(&workers[i].child, line, sizeof line);
        pthread_create(&workers[i].thread, NULL, note_delays, &workers[i]);
    }
}

// The input stays open for a while, so that the last lines do not compete with closing work.
static void stop_workers(struct worker *workers) {
    clock_pause(250 * MILLISECOND);
    for (uint64_t i = 0; i < worker_count; i++) {
        close(workers[i].child.input);
    }
    for (uint64_t i = 0; i < worker_count; i++) {
        pthread_join(workers[i].thread, NULL);
        child_wait(&workers[i].child);
    }
}

static int compare_delays(const void *first, const void *second) {
    const int64_t *a = first;
    const int64_t *b = second;
    return (*a > *b) - (*a < *b);
}

static void print_delays(void) {
    qsort(delays, line_count, sizeof *delays, compare_delays);
    uint64_t count = line_count;
    while (delays[count - 1] == UNANSWERED) {
        if (line_count - --count > MOST_LOST) {
            errx(1, "lines were lost");
        }
    }
    uint64_t median = count / 2;
    uint64_t percentile_99 = count * 99 / 100;
    printf("%.1f %.1f %.1f\n", (double)delays[median] / MILLISECOND,
           (double)delays[percentile_99] / MILLISECOND, (double)delays[count - 1] / MILLISECOND);
}

int main(int argc, char **argv) {
    double seconds = argc > 4 ? strtod(argv[2], NULL) : 0;
    worker_count = argc > 4 ? strtoull(argv[3], NULL, 10) : 0;
    line_count = (uint64_t)(seconds * LINES_A_SECOND) * worker_count;
    if (line_count <= MOST_LOST || worker_count == 0) {
        errx(2, "usage: paced SEED SECONDS WORKERS COMMAND...");
    }
    seed = strtoull(argv[1], NULL, 10);
    alarm((unsigned)seconds + PATIENCE_SECONDS);
    delays = allocate(line_count, sizeof *delays);
    for (uint64_t id = 0; id < line_count; id++) {
        delays[id] = UNANSWERED;
    }
    struct worker *workers = allocate(worker_count, sizeof *workers);
    start_workers(workers, argv + 4);
    start = clock_steady();
    for (uint64_t id = 0; id < line_count; id++) {
        int64_t wait = due_time(id) - clock_steady();
        if (wait > 0) {
            clock_pause(wait);
        }
        send_line(&workers[id % worker_count], id);
    }
    stop_workers(workers);
    print_delays();
    free(workers);
    return 0;
}
