#include "input/coroutine.h"

#include <errno.h>

static void await_turn(sem_t *turn) {
    while (sem_wait(turn) != 0 && errno == EINTR) {
    }
}

static void *run_in_turn(void *argument) {
    struct coroutine *coroutine = argument;
    await_turn(&coroutine->own_turn);
    if (!coroutine->is_stopping) {
        coroutine->run(coroutine->context);
    }
    coroutine->has_returned = true;
    sem_post(&coroutine->owners_turn);
    return NULL;
}

bool coroutine_start(struct coroutine *coroutine, void (*run)(void *), void *context,
                     struct error *error) {
    *coroutine = (struct coroutine){.run = run, .context = context};
    sem_init(&coroutine->own_turn, 0, 0);
    sem_init(&coroutine->owners_turn, 0, 0);
    errno = pthread_create(&coroutine->thread, NULL, run_in_turn, coroutine);
    return errno == 0 || fail_errno(error, "cannot start a thread");
}

void coroutine_resume(struct coroutine *coroutine) {
    if (!coroutine->has_returned) {
        sem_post(&coroutine->own_turn);
        await_turn(&coroutine->owners_turn);
    }
}

bool coroutine_pause(struct coroutine *coroutine) {
    if (!coroutine->is_stopping) {
        sem_post(&coroutine->owners_turn);
        await_turn(&coroutine->own_turn);
    }
    return !coroutine->is_stopping;
}

void coroutine_stop(struct coroutine *coroutine) {
    coroutine->is_stopping = true;
    coroutine_resume(coroutine);
    pthread_join(coroutine->thread, NULL);
    sem_destroy(&coroutine->own_turn);
    sem_destroy(&coroutine->owners_turn);
}
