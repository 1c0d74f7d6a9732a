// Lets a function that can only block, such as a library's read loop, pause instead. It has a
// thread of its own but takes turns with its owner, so they share data without locks.
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <semaphore.h>

struct coroutine {
    void (*run)(void *context);
    void *context;
    pthread_t thread;
    sem_t own_turn;
    sem_t owners_turn;
    bool is_stopping;
    bool has_returned;
};

// `run` begins at the first resume. The coroutine must not move until it is stopped.
bool coroutine_start(struct coroutine *coroutine, void (*run)(void *), void *context,
                     struct error *error);

// Returns when the function has paused or returned.
void coroutine_resume(struct coroutine *coroutine);

// Called by the function, which must return soon once this gives false.
bool coroutine_pause(struct coroutine *coroutine);

void coroutine_stop(struct coroutine *coroutine);
