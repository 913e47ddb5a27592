/* Both ranks do all their work under one exclusive lock, and so take turns. */
#include "../open/exam.h"

FUNCTION void score_candidate(void) { WORK(4); }

FUNCTION void try_candidate(MPI_Win window) {
    double best;
    if (fixed) score_candidate();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&best, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
    MPI_Win_flush(0, window);
    if (!fixed) score_candidate();
    MPI_Put(&best, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
    MPI_Win_unlock(0, window);
}

int main(int argc, char **argv) {
    start(argc, argv);
    double *best;
    MPI_Win window;
    MPI_Win_allocate(8, sizeof *best, MPI_INFO_NULL, MPI_COMM_WORLD, &best, &window);
    for (int candidate = 0; candidate < 100; candidate++) try_candidate(window);
    MPI_Win_free(&window);
    MPI_Finalize();
}
