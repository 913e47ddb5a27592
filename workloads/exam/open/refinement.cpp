/* Rank 0 refines more cells, in a method, behind non-blocking messages. */
#include "exam.h"

namespace grid {
struct Mesh {
    int marked;
    void refine() const;
    void integrate() const;
};

FUNCTION void Mesh::refine() const { WORK(marked); }
FUNCTION void Mesh::integrate() const { WORK(4); }
} // namespace grid

int main(int argc, char **argv) {
    start(argc, argv);
    const grid::Mesh mesh{fixed ? 6 : rank == 0 ? 11 : 1};
    static double out[20000], in[20000];
    for (int step = 0; step < 80; step++) {
        MPI_Request requests[2];
        MPI_Irecv(in, 20000, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
        mesh.refine();
        MPI_Isend(out, 20000, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        mesh.integrate();
    }
    return MPI_Finalize();
}
