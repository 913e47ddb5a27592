/* The nanoseconds that an OpenMP construct takes: `region_cost CONSTRUCT COUNT OPERATIONS`.
 *
 * CONSTRUCT is region, barrier, critical or task. Each thread does a chain of OPERATIONS in each. It prints
 * the median of many batches, so that a moment without a CPU does not count. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 101 };

static __thread volatile double sink = 1;

static void work(int operations) {
    double value = sink;
    while (operations-- > 0) value = value * 0.999999 + 0.5;
    sink = value;
}

static void run(const char *construct, int count, int operations) {
    if (!strcmp(construct, "region")) {
        for (int i = 0; i < count; i++) {
#pragma omp parallel
            work(operations);
        }
    } else if (!strcmp(construct, "barrier")) {
#pragma omp parallel
        for (int i = 0; i < count; i++) {
            work(operations);
#pragma omp barrier
        }
    } else if (!strcmp(construct, "critical")) {
#pragma omp parallel
#pragma omp single
        for (int i = 0; i < count; i++) {
#pragma omp critical
            work(operations);
        }
    } else {
#pragma omp parallel
        for (int i = 0; i < count; i++) {
#pragma omp task if (0)
            work(operations);
        }
    }
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    int provided, count = atoi(argv[2]) / BATCHES;
    double times[BATCHES];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        run(argv[1], count, atoi(argv[3]));
        times[batch] = (MPI_Wtime() - start) / count;
    }
    qsort(times, BATCHES, sizeof *times, compare);
    printf("%.1f\n", times[BATCHES / 2] * 1e9);
    return MPI_Finalize();
}
