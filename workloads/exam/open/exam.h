/* What the open cases share. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A function that stays one, under its own name. */
#define FUNCTION __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static int rank, ranks, fixed;
static volatile double sink = 1;

/* A chain of operations in the calling function. A unit takes about a millisecond. */
#define WORK(units)                                                                                \
    do {                                                                                           \
        double value = sink;                                                                       \
        for (long left = (long)((units) * 500000.0); left > 0; left--)                             \
            value = value * 0.999999 + 0.5;                                                        \
        sink = value;                                                                              \
    } while (0)

static inline void read_variant(int argc, char **argv) {
    fixed = argc > 1 && strcmp(argv[1], "fixed") == 0;
}

static inline void start(int argc, char **argv) {
    read_variant(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

static inline void sum_residual(void) {
    double own = sink, sum;
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static inline void exchange_halo(void) {
    static double out[64], in[64];
    MPI_Sendrecv(out, 64, MPI_DOUBLE, (rank + 1) % ranks, 0, in, 64, MPI_DOUBLE,
                 (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static inline void send_to(int peer, int value) {
    MPI_Send(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
}

static inline int receive_from(int peer) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

/* From 0 to 1, and the same on every rank for the same seed. */
static inline double noise(unsigned seed) {
    seed = (seed + 1) * 2654435761u;
    seed = (seed ^ (seed >> 15)) * 2246822519u;
    return (seed ^ (seed >> 13)) / 4294967296.0;
}
