// Preloaded into `laggard breakdown`: the function that SLOW names takes 200 microseconds longer.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef long Function(long, long, long, long, long, long);

static long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void delay(const char *name) {
    const char *slow = getenv("SLOW");
    if (!slow || strcmp(slow, name)) return;
    for (long end = nanoseconds() + 200000; nanoseconds() < end;) {}
}

#define WRAP(name, before, after)                                \
    long name(long a, long b, long c, long d, long e, long f) {  \
        static Function *real;                                   \
        if (!real) real = (Function *)dlsym(RTLD_NEXT, #name);   \
        if (before) delay(#name);                                \
        long result = real(a, b, c, d, e, f);                    \
        if (after) delay(#name);                                 \
        return result;                                           \
    }

WRAP(MPI_Send, 1, 0)
WRAP(ucp_tag_send_nbx, 1, 0)
WRAP(writev, 1, 0)
WRAP(readv, 0, result > 0)
