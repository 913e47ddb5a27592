/* Rank 1 posts a large receive and computes. Rank 0 cannot get its send done meanwhile. */
#include "../open/exam.h"

enum { COUNT = 1 << 17, SLICES = 50 };
static double block[COUNT];

FUNCTION void prepare(void) { WORK(1); }
FUNCTION void assemble(void) { WORK(9); }

FUNCTION void factorise(MPI_Request *request) {
    for (int slice = 0, done; slice < SLICES; slice++) {
        WORK(10.0 / SLICES);
        if (fixed) MPI_Test(request, &done, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 40; step++) {
        if (rank == 0) {
            prepare();
            MPI_Send(block, COUNT, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
            assemble();
            receive_from(1);
            send_to(1, 0);
        } else {
            MPI_Request request;
            MPI_Irecv(block, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
            factorise(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            send_to(0, 0);
            receive_from(0);
        }
    }
    MPI_Finalize();
}
