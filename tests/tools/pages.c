// A crawl's load. Each worker sends a page of 70-byte links, waits for the answer, checks it, and
// sends the next. Four links in five repeat the worker's earlier ones, and the last is always new.
// Prints the links a second of all workers together. Each one's first page is not timed.
//
//   pages SEED SECONDS LINKS WORKERS pipe COMMAND...    it prints the new links
//   pages SEED SECONDS LINKS WORKERS ask COMMAND...     it answers "add" requests
//   pages SEED SECONDS LINKS WORKERS sadd|madd PORT KEY
//
// The workers use the seeds from SEED up, which must be new to the filter.
#include "base/clock.h"
#include "base/memory.h"
#include "tools/child.h"
#include "tools/peers.h"
#include "tools/urls.h"

#include <pthread.h>
#include <stdatomic.h>

#define FIRST_ID 10000000000 // long enough to make 70 bytes
#define MOST_LOST 5          // to false positives
#define PATIENCE_SECONDS 120

struct worker {
    pthread_t thread;
    uint64_t seed;
    uint64_t random;
    uint64_t distinct_count;
    struct child child;
    redisContext *redis;
    // The page in hand.
    char links[BATCH_LINES][URL_MAX_SIZE];
    bool is_new[BATCH_LINES];
    bool is_said_new[BATCH_LINES];
};

static char **target; // the arguments from the mode on
static int link_count;
static int64_t duration;
static pthread_barrier_t barrier;
static int64_t start;
static _Atomic int64_t last_answer;
static atomic_ulong timed_links;
static atomic_ulong lost_links;

static void make_page(struct worker *worker) {
    for (int i = 0; i < link_count; i++) {
        worker->is_new[i] = (link_count - 1 - i) % 5 == 0 || worker->distinct_count == 0;
        uint64_t id = worker->is_new[i] ? worker->distinct_count++
                                        : seeded_below(&worker->random, worker->distinct_count);
        put_url(worker->links[i], worker->seed, FIRST_ID + id);
    }
}

static void send_page(struct worker *worker, const char *prefix) {
    char text[BATCH_LINES * URL_MAX_SIZE];
    char *end = text;
    for (int i = 0; i < link_count; i++) {
        end = stpcpy(stpcpy(end, prefix), worker->links[i]);
    }
    child_write(&worker->child, text, end);
}

static void exchange_by_pipe(struct worker *worker) {
    send_page(worker, "");
    char line[URL_MAX_SIZE];
    bool needs_line = true;
    for (int i = 0; i < link_count; i++) {
        if (needs_line) {
            child_read_line(&worker->child, line, sizeof line);
        }
        needs_line = worker->is_said_new[i] = strcmp(line, worker->links[i]) == 0;
    }
    if (!needs_line) {
        errx(1, "a wrong line: %s", line);
    }
}

static void exchange_by_asking(struct worker *worker) {
    send_page(worker, "add ");
    for (int i = 0; i < link_count; i++) {
        char reply[URL_MAX_SIZE];
        child_read_line(&worker->child, reply, sizeof reply);
        worker->is_said_new[i] = strcmp(reply, "new\n") == 0;
    }
}

static void exchange_with_redis(struct worker *worker) {
    const char *links[BATCH_LINES];
    for (int i = 0; i < link_count; i++) {
        links[i] = worker->links[i];
    }
    find_peer(target[0])(worker->redis, target[2], links, link_count, worker->is_said_new);
}

static void crawl_page(struct worker *worker) {
    make_page(worker);
    if (worker->redis) {
        exchange_with_redis(worker);
    } else if (strcmp(target[0], "ask") == 0) {
        exchange_by_asking(worker);
    } else {
        exchange_by_pipe(worker);
    }
    for (int i = 0; i < link_count; i++) {
        if (worker->is_said_new[i] != worker->is_new[i] &&
            (!worker->is_new[i] || atomic_fetch_add(&lost_links, 1) >= MOST_LOST)) {
            errx(1, "a wrong answer for %s", worker->links[i]);
        }
    }
}

static void *work(void *context) {
    struct worker *worker = context;
    crawl_page(worker);
    if (pthread_barrier_wait(&barrier) != 0) { // true in one thread
        start = clock_steady();
    }
    pthread_barrier_wait(&barrier);
    do {
        crawl_page(worker);
        timed_links += (unsigned long)link_count;
        last_answer = clock_steady();
    } while (last_answer < start + duration);
    return NULL;
}

static void start_worker(struct worker *worker, uint64_t seed) {
    worker->seed = worker->random = seed;
    if (find_peer(target[0])) {
        worker->redis = connect_to(target[1]);
    } else {
        worker->child = child_start(target + 1);
    }
    pthread_create(&worker->thread, NULL, work, worker);
}

static void stop_worker(struct worker *worker) {
    if (worker->redis) {
        redisFree(worker->redis);
    } else {
        close(worker->child.input);
        child_wait(&worker->child);
    }
}

int main(int argc, char **argv) {
    link_count = argc > 6 ? (int)strtol(argv[3], NULL, 10) : 0;
    if (link_count < 1 || link_count > BATCH_LINES) {
        errx(2, "usage: pages SEED SECONDS LINKS WORKERS pipe|ask|sadd|madd ARGUMENT...");
    }
    duration = (int64_t)(strtod(argv[2], NULL) * SECOND);
    unsigned worker_count = (unsigned)strtoul(argv[4], NULL, 10);
    target = argv + 5;
    alarm((unsigned)(duration / SECOND + PATIENCE_SECONDS)); // a lost last link is never answered
    pthread_barrier_init(&barrier, NULL, worker_count);
    struct worker *workers = allocate(worker_count, sizeof *workers);
    for (unsigned i = 0; i < worker_count; i++) {
        start_worker(&workers[i], strtoull(argv[1], NULL, 10) + i);
    }
    for (unsigned i = 0; i < worker_count; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    for (unsigned i = 0; i < worker_count; i++) {
        stop_worker(&workers[i]);
    }
    printf("%.0f\n", (double)timed_links * SECOND / (double)(last_answer - start));
    free(workers);
    return 0;
}
