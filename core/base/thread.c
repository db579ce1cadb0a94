#include "base/thread.h"

#include "base/clock.h"

#include <signal.h>

void signals_block(bool blocked)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

pthread_t thread_start(const char *name, void *(*body)(void *), void *argument)
{
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    signals_block(true);

    pthread_t thread;
    int failure = pthread_create(&thread, NULL, body, argument);
    if (failure != 0)
        g_error("cannot start a thread: %s", g_strerror(failure));
    pthread_setname_np(thread, name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    struct timespec deadline = { deadline_ms / 1000, deadline_ms % 1000 * NS_PER_MS };
    return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}
