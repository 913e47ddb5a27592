/* The master prepares each task only once the last result is in, with no wildcard. */
#include "exam.h"

FUNCTION void prepare_task(void) { WORK(6); }
FUNCTION void run_task(void) { WORK(6); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int task = 0; task < 100; task++) {
        if (rank == 0) {
            if (!fixed) prepare_task();
            send_to(1, task);
            if (fixed) prepare_task();
            receive_from(1);
        } else {
            receive_from(0);
            run_task();
            send_to(0, task);
        }
    }
    return MPI_Finalize();
}
