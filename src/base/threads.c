#include "base/threads.h"

#include <signal.h>
#include <stdatomic.h>

// About half a millisecond of work, which is ten times what it takes to start a thread.
#define FEWEST_SHARED_PROBES 50000

bool thread_start(pthread_t *thread, void *(*function)(void *), void *context) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(thread, NULL, function, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

struct parts {
    void (*do_part)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
};

static void *take_parts(void *context) {
    struct parts *parts = context;
    for (size_t index; (index = parts->next++) < parts->count;) {
        parts->do_part(parts->context, index);
    }
    return NULL;
}

void threads_share(void (*do_part)(void *context, size_t index), void *context, size_t count,
                   size_t probe_count) {
    struct parts parts = {do_part, context, count, 0};
    pthread_t helper;
    bool has_helper = count > 1 && probe_count >= FEWEST_SHARED_PROBES &&
                      thread_start(&helper, take_parts, &parts);
    take_parts(&parts);
    if (has_helper) {
        pthread_join(helper, NULL);
    }
}
