/* Looks for a request to stop many times for each small piece of work. None ever comes. */
#include "../open/exam.h"

FUNCTION void trace_ray(void) { WORK(0.01); }

FUNCTION void check_for_stop(void) {
    for (int tag = 0, found; tag < 200; tag++)
        MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int ray = 0; ray < 30000; ray++) {
        trace_ray();
        if (!fixed || ray % 1000 == 0) check_for_stop();
    }
    MPI_Finalize();
}
