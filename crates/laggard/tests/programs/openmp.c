/* OpenMP's constructs, each of which checks its own result. As a library, it has only `constructs`. */
#include "common.h"
#include <dlfcn.h>
#include <errno.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { THREADS = 3, COUNT = 1000, SUM = COUNT * (COUNT - 1) / 2 };

#define PRAGMA(text) _Pragma(#text)
/* With constant bounds and no reduction, GCC starts the region and the loop in one call. */
#define CHECK_LOOP(...)                                                                            \
    do {                                                                                           \
        long sum = 0;                                                                              \
        PRAGMA(omp parallel for num_threads(THREADS) __VA_ARGS__)                                  \
        for (long i = 0; i < COUNT; i++) __atomic_fetch_add(&sum, i, __ATOMIC_RELAXED);            \
        CHECK(sum == SUM);                                                                         \
    } while (0)

static void loops(void) {
    CHECK_LOOP(schedule(static, 7));
    CHECK_LOOP(schedule(dynamic, 7));
    CHECK_LOOP(schedule(monotonic : dynamic, 7));
    CHECK_LOOP(schedule(guided, 7));
    CHECK_LOOP(schedule(runtime));
    int next = 0;
#pragma omp parallel for ordered schedule(dynamic) num_threads(THREADS)
    for (int i = 0; i < 50; i++) {
#pragma omp ordered
        CHECK(next++ == i);
    }
}

static void tasks(void) {
    long by_tasks = 0, by_loop = 0, reduced = 0;
#pragma omp parallel num_threads(THREADS) reduction(task, + : reduced)
#pragma omp single
    {
        for (int i = 0; i < COUNT; i++) {
#pragma omp task firstprivate(i) depend(inout : by_tasks) priority(1)
            by_tasks += i;
#pragma omp task firstprivate(i) in_reduction(+ : reduced)
            reduced += i;
        }
#pragma omp taskloop grainsize(30)
        for (int i = COUNT - 1; i >= 0; i--) __atomic_fetch_add(&by_loop, i, __ATOMIC_RELAXED);
#pragma omp taskwait
    }
    CHECK(by_tasks == SUM && by_loop == SUM && reduced == SUM);
}

static void synchronisation(void) {
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock);
    int in_critical = 0, in_lock = 0, sections = 0, numbers = 0;
    long double wide = 0;
#pragma omp parallel num_threads(THREADS)
    {
        int copied;
#pragma omp single copyprivate(copied)
        copied = 42;
        CHECK(copied == 42);
        errno = EDOM;
#pragma omp critical(named)
        {
            in_critical++;
            numbers += omp_get_thread_num();
        }
        CHECK(errno == EDOM);
        omp_set_nest_lock(&lock);
        omp_set_nest_lock(&lock);
        in_lock++;
        omp_unset_nest_lock(&lock);
        omp_unset_nest_lock(&lock);
#pragma omp atomic
        wide += 1;
#pragma omp sections reduction(+ : sections)
        {
            sections += 1;
#pragma omp section
            sections += 2;
        }
#pragma omp barrier
        CHECK(in_critical == THREADS && in_lock == THREADS && wide == THREADS && sections == 3);
    }
    CHECK(numbers == THREADS * (THREADS - 1) / 2);
}

void constructs(void) {
    for (int round = 0; round < 5; round++) {
        loops();
        tasks();
        synchronisation();
    }
}

#ifndef LIBRARY
static void *open_regions(void *unused) {
    constructs();
    return unused;
}

/* Several threads open regions at once, and end. */
static void several_masters(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, open_regions, NULL);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

/* The first run of a region is when the probe does most. */
static void pending_error(void) {
    CHECK(!dlopen("libnothere.so", RTLD_NOW));
#pragma omp parallel num_threads(THREADS)
    errno = 0;
    CHECK(dlerror());
}

static void fork_in_region(void) {
#pragma omp parallel num_threads(THREADS)
    if (omp_get_thread_num() == 1) {
        int status;
        pid_t child = fork();
        if (child == 0) _exit(7);
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    }
}

static void exit_in_region(void) {
#pragma omp parallel num_threads(THREADS)
    {
        WORK(300);
        if (omp_get_thread_num() == 0) kill(getpid(), SIGKILL);
    }
}

static void *do_little(void *unused) {
    WORK(0.1);
    return unused;
}

static void short_threads(void) {
    for (int i = 0; i < 4000; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, do_little, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

int main(int argc, char **argv) {
    loops();
    start();
    CASE(constructs);
    CASE(several_masters);
    if (argc > 1 && !strcmp(argv[1], "constructs")) {
        pending_error();
        fork_in_region();
    }
    CASE(exit_in_region);
    CASE(short_threads);
    MPI_Finalize();
    loops();
    return 0;
}
#endif
