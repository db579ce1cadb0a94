/* Threads, scoped locks and waits with a deadline. */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The thread receives no process signals; the event loop handles them. */
pthread_t thread_start(const char *name, void *(*body)(void *), void *argument);

/* Blocks or unblocks SIGTERM, SIGINT and SIGHUP in this thread. */
void signals_block(bool blocked);

/* Returns false once clock_steady_ms() has reached the deadline. */
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms);

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void lock_drop(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the enclosing block. */
#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(lock_drop), unused)) pthread_mutex_t *G_PASTE(held_, __LINE__) =        \
        lock_take(mutex)
