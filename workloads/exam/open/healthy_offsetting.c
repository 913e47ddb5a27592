/* Each function is uneven, but their sum is the same on both ranks. */
#include "exam.h"

FUNCTION void interior(int cells) { WORK(cells); }
FUNCTION void surface(int faces) { WORK(faces); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        interior(rank == 0 ? 9 : 4);
        surface(rank == 0 ? 3 : 8);
        sum_residual();
    }
    return MPI_Finalize();
}
