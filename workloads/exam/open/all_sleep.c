/* All ranks sleep at each step, as if they polled for input. */
#include "exam.h"

FUNCTION void poll_for_input(void) {
    if (!fixed) usleep(7000);
}

FUNCTION void advance(void) { WORK(5); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        poll_for_input();
        advance();
        sum_residual();
    }
    return MPI_Finalize();
}
