/* ring STEPS LATE_STEPS: a ring with three calls a step. In the late steps, rank 0 alone works for 2 ms. */
#include <mpi.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

__attribute__((noinline)) static void late_culprit(void) {
    for (double end = now() + 0.002; now() < end;)
        for (volatile int turn = 0; turn < 20000; turn++) continue;
}

static inline __attribute__((always_inline)) void exchange(int rank, int size, int is_late) {
    int in, out = 0;
    MPI_Request request;
    MPI_Irecv(&in, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &request);
    if (is_late) late_culprit();
    MPI_Send(&out, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

__attribute__((noinline)) static void late_steps(int rank, int size, long steps) {
    for (long step = 0; step < steps; step++) exchange(rank, size, rank == 0);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long step = atol(argv[1]); step > 0; step--) exchange(rank, size, 0);
    late_steps(rank, size, atol(argv[2]));
    MPI_Finalize();
    return 0;
}
