/* Rank 0 starts to send a strided face, which only it can pack, and computes while rank 1 needs it. */
#include "../open/exam.h"

enum { BLOCKS = 1 << 14 };
static double field[8 * BLOCKS], face[4 * BLOCKS];

FUNCTION void update_interior(void) { WORK(10); }
FUNCTION void update_boundary(void) { WORK(10); }

int main(int argc, char **argv) {
    start(argc, argv);
    MPI_Datatype strided;
    MPI_Type_vector(BLOCKS, 4, 8, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    for (int step = 0; step < 40; step++) {
        if (rank == 0) {
            MPI_Request request;
            MPI_Isend(field, 1, strided, 1, 0, MPI_COMM_WORLD, &request);
            if (fixed) MPI_Wait(&request, MPI_STATUS_IGNORE);
            update_interior();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(face, 4 * BLOCKS, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            update_boundary();
        }
        sum_residual();
    }
    MPI_Type_free(&strided);
    MPI_Finalize();
}
