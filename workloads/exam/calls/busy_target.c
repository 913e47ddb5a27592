/* Rank 1 reads a value from the window of rank 0, which computes and does not call MPI. */
#include "../open/exam.h"

enum { SLICES = 100 };

FUNCTION void choose_tile(void) { WORK(0.5); }

FUNCTION void contract(void) {
    for (int slice = 0, found; slice < SLICES; slice++) {
        WORK(10.0 / SLICES);
        if (fixed) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
}

FUNCTION void fetch_tile(MPI_Win window) {
    double tile;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Get(&tile, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
    MPI_Win_unlock(0, window);
}

int main(int argc, char **argv) {
    start(argc, argv);
    static double tiles[8];
    MPI_Win window;
    MPI_Win_create(tiles, sizeof tiles, sizeof *tiles, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int step = 0; step < 40; step++) {
        if (rank == 1) {
            choose_tile();
            fetch_tile(window);
        }
        contract();
        sum_residual();
    }
    MPI_Win_free(&window);
    MPI_Finalize();
}
