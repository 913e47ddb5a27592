/* A front crosses the domain: rank 0 has most of it at first, and rank 1 in the end. */
#include "exam.h"

FUNCTION void track_front(double share) { WORK(14 * share); }
FUNCTION void diffuse(void) { WORK(2); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        double on_second = fixed ? 0.5 : 0.5 - 0.45 * cos(step * M_PI / 99);
        track_front(rank == 1 ? on_second : 1 - on_second);
        diffuse();
        exchange_halo();
    }
    return MPI_Finalize();
}
