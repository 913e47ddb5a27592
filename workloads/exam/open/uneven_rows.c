/* Rank 1 has three times the rows of rank 0. */
#include "exam.h"

FUNCTION void relax(int rows) { WORK(rows); }
FUNCTION void boundary(void) { WORK(3); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        relax(fixed ? 6 : rank == 1 ? 9 : 3);
        boundary();
        exchange_halo();
    }
    return MPI_Finalize();
}
