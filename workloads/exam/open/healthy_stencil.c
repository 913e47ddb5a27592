/* Equal work, and a halo exchange. */
#include "exam.h"

FUNCTION void relax(void) { WORK(9); }
FUNCTION void boundary(void) { WORK(3); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        relax();
        exchange_halo();
        boundary();
    }
    return MPI_Finalize();
}
