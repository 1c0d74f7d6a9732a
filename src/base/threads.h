// Threads beside the main one. They take no signals, which must interrupt the main thread's writes.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

bool thread_start(pthread_t *thread, void *(*function)(void *), void *context);

// Calls the function for each index below `count`, in any order, and returns when all are done. If
// they add up to enough probes of memory to repay it, a second thread takes a share.
void threads_share(void (*do_part)(void *context, size_t index), void *context, size_t count,
                   size_t probe_count);
