// Preloaded, lets a process start THREADS_ALLOWED threads. Later ones fail as under `ulimit -u`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument) {
    static atomic_int requests;
    if (requests++ >= atoi(getenv("THREADS_ALLOWED"))) {
        fputs("a thread was refused\n", stderr);
        return EAGAIN;
    }
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    return create(thread, attributes, start, argument);
}
