/* Preloaded into `laggard breakdown`: the function that SLOW names takes about 100 ns longer.
 * At exit it prints to standard error how long the delay really is. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DELAY_NS = 100, TRIALS = 200, DELAYS_PER_TRIAL = 200 };
typedef long Function(long, long, long, long, long, long, long);

static const char *slow = "";
static long steps = 100;

/* Each step needs the one before, and the fences keep the processor from hiding them behind other work. */
static inline void delay(void) {
    unsigned long value = 3;
    __builtin_ia32_lfence();
    for (long i = 0; i < steps; i++) {
        value *= value;
        __asm__ volatile("" : "+r"(value));
    }
    __builtin_ia32_lfence();
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static int compare(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double delay_ns(void) {
    double times[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = nanoseconds();
        for (int i = 0; i < DELAYS_PER_TRIAL; i++) delay();
        times[trial] = (nanoseconds() - start) / DELAYS_PER_TRIAL;
    }
    qsort(times, TRIALS, sizeof *times, compare);
    return times[TRIALS / 2];
}

__attribute__((constructor)) static void start(void) {
    if (!getenv("SLOW")) return;
    slow = getenv("SLOW");
    for (int i = 0; i < 3; i++) steps = steps * DELAY_NS / delay_ns() + 0.5;
}

__attribute__((destructor)) static void finish(void) { fprintf(stderr, "planted %.1f\n", delay_ns()); }

#define WRAP(name, before, after)                                                             \
    long name(long a, long b, long c, long d, long e, long f, long g) {                       \
        static Function *real;                                                                \
        static int is_slow;                                                                   \
        if (!real) real = (Function *)dlsym(RTLD_NEXT, #name), is_slow = !strcmp(slow, #name); \
        if (is_slow && (before)) delay();                                                     \
        long result = real(a, b, c, d, e, f, g);                                              \
        if (is_slow && (after)) delay();                                                      \
        return result;                                                                        \
    }

WRAP(MPI_Send, 1, 0)
WRAP(MPI_Recv, 0, 1)
WRAP(ucp_tag_send_nbx, 1, 0)
WRAP(ucp_worker_progress, 0, (int)result > 0)
