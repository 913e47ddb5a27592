/* The ranks of one node exchange halos, and a setting has them use TCP. The remedy removes it. */
#include "../open/exam.h"

FUNCTION void advance(void) { WORK(0.008); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 40000; step++) {
        advance();
        exchange_halo();
    }
    return MPI_Finalize();
}
