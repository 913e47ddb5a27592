/* Each rank receives a large halo, updates, and only then sends its own. */
#include "exam.h"

enum { COUNT = 20000 };

FUNCTION void update(void) { WORK(5); }
FUNCTION void apply_sources(void) { WORK(2); }

int main(int argc, char **argv) {
    start(argc, argv);
    static double out[COUNT], in[COUNT];
    for (int step = 0; step < 100; step++) {
        if (rank == 1) MPI_Recv(in, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!fixed) update();
        if (rank == 0) MPI_Send(out, COUNT, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        if (fixed) update();
        apply_sources();
        sum_residual();
    }
    return MPI_Finalize();
}
