/* At each step, rank 0 gathers all particles, sorts them and scatters them again. */
#include "exam.h"

enum { COUNT = 30000 };

FUNCTION void sort_particles(double share) { WORK(12 * share); }
FUNCTION void push(void) { WORK(8); }

int main(int argc, char **argv) {
    start(argc, argv);
    static double own[COUNT], all[2 * COUNT];
    for (int step = 0; step < 60; step++) {
        push();
        MPI_Gather(own, COUNT, MPI_DOUBLE, all, COUNT, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        if (fixed || rank == 0) sort_particles(fixed ? 0.5 : 1);
        MPI_Scatter(all, COUNT, MPI_DOUBLE, own, COUNT, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
