/* What the cases with threads share. They compile as C and C++, with GCC and Clang. */
#include <mpi.h>
#include <string.h>

/* A function that stays one, under its own name. */
#define FUNCTION __attribute__((noinline))

static int fixed;
static __thread volatile double sink = 1;

/* A chain of operations in the calling function. A unit takes about a millisecond. */
#define WORK(units)                                                                                \
    do {                                                                                           \
        double value = sink;                                                                       \
        for (long left = (long)((units) * 500000.0); left > 0; left--)                             \
            value = value * 0.999999 + 0.5;                                                        \
        sink = value;                                                                              \
    } while (0)

static inline void start(int argc, char **argv) {
    int provided;
    fixed = argc > 1 && strcmp(argv[1], "fixed") == 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
}

static inline void sum_residual(void) {
    double own = sink, sum;
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}
