/* Now one rank has more events and now the other. The remedy sums up only every 100 steps. */
#include "exam.h"

FUNCTION void process_events(double events) { WORK(events); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 1; step <= 400; step++) {
        int is_busier = (noise(step / 2) < 0.5) == ((step + rank) % 2);
        process_events(is_busier ? 3 : 1);
        if (!fixed || step % 100 == 0) sum_residual();
    }
    return MPI_Finalize();
}
