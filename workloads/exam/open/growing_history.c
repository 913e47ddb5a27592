/* In each of many short steps, rank 0 alone searches a history that keeps growing. */
#include "exam.h"

FUNCTION void search_history(double entries) { WORK(entries * 1e-6); }
FUNCTION void advance(void) { WORK(0.01); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 40000; step++) {
        advance();
        exchange_halo();
        if (fixed || rank == 0) search_history(fixed ? step / 2 : step);
        sum_residual();
    }
    return MPI_Finalize();
}
