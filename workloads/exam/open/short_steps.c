/* An imbalance in steps that are far shorter than the time between two samples. */
#include "exam.h"

FUNCTION void collide(double cells) { WORK(cells * 0.001); }
FUNCTION void stream(void) { WORK(0.005); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 60000; step++) {
        collide(fixed ? 9 : rank == 0 ? 15 : 3);
        stream();
        sum_residual();
    }
    return MPI_Finalize();
}
