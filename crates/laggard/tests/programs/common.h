/* What the test programs share. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
/* A function that keeps its own frame and name. */
#define FUNCTION __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(99)))

static int rank __attribute__((unused)), size __attribute__((unused));

static inline double cpu_seconds(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

/* Computes for this many milliseconds of CPU time, in the function that says so. */
#define WORK(milliseconds) \
    for (double end = cpu_seconds() + (milliseconds) * 1e-3; cpu_seconds() < end;) \
        for (volatile int i = 0; i < 20000; i = i + 1)

static inline void start(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
}

/* Runs the function `name` if the program's first argument names it. */
#define CASE(name) \
    if (argc > 1 && !strcmp(argv[1], #name)) name()
