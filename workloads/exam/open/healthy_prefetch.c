/* A master that prepares the next task while the worker runs this one. */
#include "exam.h"

FUNCTION void prepare_task(void) { WORK(1); }
FUNCTION void run_task(void) { WORK(12); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int task = 0; task < 100; task++) {
        if (rank == 0) {
            send_to(1, task);
            prepare_task();
            receive_from(MPI_ANY_SOURCE);
        } else {
            receive_from(0);
            run_task();
            send_to(0, task);
        }
    }
    return MPI_Finalize();
}
