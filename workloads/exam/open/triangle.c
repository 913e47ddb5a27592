/* A triangular loop is cut into equal blocks of rows, with no call until the end. */
#include "exam.h"

FUNCTION void pair_distances(int row) { WORK(row * 0.02); }
FUNCTION void normalise(void) { WORK(200); }

int main(int argc, char **argv) {
    start(argc, argv);
    normalise();
    for (int row = 0; row < 400; row++)
        if ((fixed ? row % 2 : row / 200) == rank) pair_distances(row);
    sum_residual();
    return MPI_Finalize();
}
