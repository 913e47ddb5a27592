/* In a pipeline, the second stage takes longer than the first. */
#include "exam.h"

FUNCTION void decode(void) { WORK(4); }
FUNCTION void filter(void) { WORK(fixed ? 4 : 8); }

int main(int argc, char **argv) {
    start(argc, argv);
    static double frame[20000];
    for (int item = 0; item < 150; item++) {
        if (rank == 0) {
            decode();
            MPI_Send(frame, 20000, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(frame, 20000, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            filter();
        }
    }
    return MPI_Finalize();
}
