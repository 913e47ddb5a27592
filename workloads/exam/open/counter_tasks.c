/* The ranks draw tasks from a shared counter, and the longest comes last. */
#include "exam.h"

enum { TASKS = 60 };

FUNCTION void integrate_block(int length) { WORK(length); }

int main(int argc, char **argv) {
    start(argc, argv);
    int *counter, one = 1, task;
    MPI_Win window;
    MPI_Win_allocate(sizeof *counter, sizeof *counter, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &window);
    *counter = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    /* So that the label can name a rank, the long task always goes to rank 1. */
    if (fixed && rank == 1) integrate_block(700);
    do {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Fetch_and_op(&one, &task, MPI_INT, 0, 0, MPI_SUM, window);
        MPI_Win_unlock(0, window);
        if (task < TASKS) integrate_block(16);
    } while (task < TASKS);
    if (!fixed && rank == 1) integrate_block(700);
    sum_residual();
    MPI_Win_free(&window);
    return MPI_Finalize();
}
