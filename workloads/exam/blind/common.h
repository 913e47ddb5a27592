/* What the C and C++ cases share: start and end, fields, and a few two-rank exchanges. */
#ifndef EXAM_COMMON_H
#define EXAM_COMMON_H

#define OMPI_SKIP_MPICXX
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Keeps a function whole and under its own name, as if it had its own source file. */
#define KERNEL __attribute__((noipa))

typedef struct {
    int rank;
    bool fixed;
} Job;

static inline void require(bool condition, const char *problem) {
    if (!condition) {
        fprintf(stderr, "error: %s\n", problem);
        exit(EXIT_FAILURE);
    }
}

static inline bool wants_fixed(int argc, char **argv) {
    return argc > 1 && strcmp(argv[1], "fixed") == 0;
}

static inline Job start_job(int argc, char **argv, int ranks) {
    Job job;
    int size;
    job.fixed = wants_fixed(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size == ranks, "wrong number of ranks; cases.json gives the right one");
    return job;
}

/* Prints the sum of the ranks' results, so that no work is dead code, and ends MPI. */
static inline void finish_job(Job job, double result) {
    double total = 0;
    MPI_Reduce(&result, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (job.rank == 0)
        printf("result %.6g\n", total);
    MPI_Finalize();
}

/* A repeatable random number in [0, 1), from Knuth's MMIX generator. */
static inline double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) * 0x1p-53;
}

/* Random values in [1, 2), far from the subnormal numbers that would change the speed. */
static inline double *new_field(int count, uint64_t seed) {
    double *field = (double *)malloc(count * sizeof(double));
    require(field != NULL, "out of memory");
    for (int i = 0; i < count; i++)
        field[i] = 1 + uniform(&seed);
    return field;
}

/* Gauss-Seidel sweeps of one-dimensional diffusion. The two end cells are ghosts. */
KERNEL void diffuse(double *field, int count, int sweeps) {
    for (int sweep = 0; sweep < sweeps; sweep++)
        for (int i = 1; i < count - 1; i++)
            field[i] = 0.25 * (field[i - 1] + field[i + 1]) + 0.5 * field[i];
}

/* Fills the ghost cells of a periodic domain on two ranks, with non-blocking messages. */
static inline void exchange_ghosts(Job job, double *field, int count) {
    int other = 1 - job.rank;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(&field[0], 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&field[count - 1], 1, MPI_DOUBLE, other, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&field[count - 2], 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&field[1], 1, MPI_DOUBLE, other, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

static inline double global_sum(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

#endif
