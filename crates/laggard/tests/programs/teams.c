/* Threads whose losses are known by construction. As a library, it has only `serial_then_uneven`. */
#include "common.h"
#include <omp.h>
#include <pthread.h>

#undef FUNCTION
#define FUNCTION __attribute__((noinline))

FUNCTION void serial_part(void) { WORK(15); }
FUNCTION void uneven_loop(int thread) { WORK(thread == 1 ? 15 : 5); }

/* Of the 60 ms that two threads have in each step, they work for 35 and lose 15 and 10. */
FUNCTION void serial_then_uneven(void) {
    for (int step = 0; step < 25; step++) {
        serial_part();
#pragma omp parallel num_threads(2)
        uneven_loop(omp_get_thread_num());
    }
}

#ifndef LIBRARY
FUNCTION void guarded(void) { WORK(2); }

FUNCTION void critical_section(void) {
#pragma omp parallel for num_threads(2)
    for (int item = 0; item < 200; item++) {
#pragma omp critical
        guarded();
    }
}

FUNCTION void tiny_regions(void) {
    static volatile int touched[64];
    for (double end = MPI_Wtime() + 0.5; MPI_Wtime() < end;) {
#pragma omp parallel num_threads(2)
        touched[32 * omp_get_thread_num()] = 1;
    }
}

FUNCTION void long_task(void) { WORK(20); }

FUNCTION void tasks(void) {
    for (int step = 0; step < 20; step++) {
#pragma omp parallel num_threads(2)
#pragma omp single
        {
#pragma omp task
            long_task();
        }
    }
}

/* Sleeps stand for work below, so that two cores do for any number of threads. */
FUNCTION void even_part(void) {
    usleep(10000);
    __asm__ volatile("");
}

FUNCTION void late_part(void) {
    usleep(30000);
    __asm__ volatile("");
}

/* In each step, the last of rank 1's three threads keeps the five others of the job waiting. */
FUNCTION void chain(void) {
    for (int step = 0; step < 25; step++) {
#pragma omp parallel num_threads(3)
        {
            even_part();
            if (rank == 1 && omp_get_thread_num() == 2) late_part();
        }
        MPI_Barrier(WORLD);
    }
}

/* Four threads work a quarter of the time, and one of them all of it. */
FUNCTION void nested(void) {
    omp_set_max_active_levels(2);
    for (int step = 0; step < 20; step++) {
#pragma omp parallel num_threads(2)
        {
            int outer = omp_get_thread_num();
#pragma omp parallel num_threads(2)
            {
                even_part();
                if (outer == 1 && omp_get_thread_num() == 0) late_part();
            }
        }
    }
}

FUNCTION void on_last_thread(void) { WORK(30); }

FUNCTION void many_threads(void) {
    for (int step = 0; step < 15; step++) {
#pragma omp parallel num_threads(128)
        if (omp_get_thread_num() == 127) on_last_thread();
    }
}

FUNCTION void *pool_work(void *unused) {
    WORK(40);
    return unused;
}

FUNCTION void plain_threads(void) {
    for (int step = 0; step < 12; step++) {
        pthread_t threads[2];
        for (int i = 0; i < 2 * rank; i++) pthread_create(&threads[i], NULL, pool_work, NULL);
        for (int i = 0; i < 2 * rank; i++) pthread_join(threads[i], NULL);
        MPI_Request request;
        MPI_Ibarrier(WORLD, &request);
        for (int is_done = 0; !is_done; usleep(200)) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    start();
    CASE(serial_then_uneven);
    CASE(critical_section);
    CASE(tiny_regions);
    CASE(tasks);
    CASE(chain);
    CASE(nested);
    CASE(many_threads);
    CASE(plain_threads);
    return MPI_Finalize();
}
#endif
