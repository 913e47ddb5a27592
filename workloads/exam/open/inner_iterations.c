/* Rank 1 has more rows in each of a solver's iterations, which also wait at two sums. */
#include "exam.h"

FUNCTION void multiply(double rows) { WORK(rows); }
FUNCTION void update(void) { WORK(0.02); }
FUNCTION void assemble(void) { WORK(8); }

FUNCTION void solve(void) {
    for (int iteration = 0; iteration < 40; iteration++) {
        exchange_halo();
        multiply(fixed ? 0.25 : rank == 1 ? 0.4 : 0.1);
        sum_residual();
        update();
        sum_residual();
        update();
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 50; step++) {
        assemble();
        solve();
    }
    return MPI_Finalize();
}
