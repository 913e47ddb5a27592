/* Rank 1 has all the chemistry, but rank 0 has more of the rest, which limits the gain. */
#include "exam.h"

FUNCTION void chemistry(double cells) { WORK(cells); }
FUNCTION void transport(double cells) { WORK(cells); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 80; step++) {
        transport(rank == 0 ? 5 : 4);
        chemistry(fixed ? 7 : rank == 1 ? 13 : 1);
        sum_residual();
    }
    return MPI_Finalize();
}
