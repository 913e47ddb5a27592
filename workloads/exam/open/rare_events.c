/* At each step, one rank or the other has a costly event. The remedy sums up only at the end. */
#include "exam.h"

FUNCTION void handle_event(void) { WORK(4); }
FUNCTION void advance(void) { WORK(2); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 1; step <= 200; step++) {
        advance();
        if ((noise(step) < 0.5) == rank) handle_event();
        if (!fixed || step == 200) sum_residual();
    }
    return MPI_Finalize();
}
