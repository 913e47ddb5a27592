/* The work is equal, but each rank computes before it passes on what the other needs. */
#include "exam.h"

FUNCTION void sweep(void) { WORK(6); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        if (rank == 1) receive_from(0);
        if (!fixed) sweep();
        send_to(1 - rank, step);
        if (fixed) sweep();
        if (rank == 0) receive_from(1);
    }
    return MPI_Finalize();
}
