/* Particles drift to rank 1 as the run goes on. */
#include "exam.h"

FUNCTION void push_particles(double particles) { WORK(particles); }
FUNCTION void solve_field(void) { WORK(2); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 120; step++) {
        double moved = fixed ? 0 : 5.5 * step / 120;
        push_particles(rank == 1 ? 5.5 + moved : 5.5 - moved);
        solve_field();
        sum_residual();
    }
    return MPI_Finalize();
}
