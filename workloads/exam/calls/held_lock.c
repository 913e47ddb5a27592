/* Rank 0 computes while it holds the lock on a table, which rank 1 needs before it can begin. */
#include "../open/exam.h"

FUNCTION void rebuild_entry(void) { WORK(10); }
FUNCTION void choose_entry(void) { WORK(1); }
FUNCTION void use_entry(void) { WORK(9); }

FUNCTION void write_entry(MPI_Win window) {
    double entry = 1;
    if (fixed) rebuild_entry();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    MPI_Put(&entry, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, window);
    MPI_Win_flush(1, window);
    if (!fixed) {
        send_to(1, 0);
        rebuild_entry();
    }
    MPI_Win_unlock(1, window);
}

FUNCTION void read_entry(MPI_Win window) {
    double entry;
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Get(&entry, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, window);
    MPI_Win_unlock(1, window);
}

int main(int argc, char **argv) {
    start(argc, argv);
    double *table;
    MPI_Win window;
    MPI_Win_allocate(64, sizeof *table, MPI_INFO_NULL, MPI_COMM_WORLD, &table, &window);
    for (int step = 0; step < 40; step++) {
        if (rank == 0) {
            write_entry(window);
        } else {
            if (!fixed) receive_from(0);
            choose_entry();
            read_entry(window);
            use_entry();
        }
        sum_residual();
    }
    MPI_Win_free(&window);
    MPI_Finalize();
}
