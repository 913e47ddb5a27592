/* The master runs a task of its own before it hands the worker the next. */
#include "exam.h"

FUNCTION void run_task(void) { WORK(8); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int round = 0; round < 75; round++) {
        if (rank == 0) {
            if (!fixed) run_task();
            send_to(1, round);
            if (fixed) run_task();
            receive_from(MPI_ANY_SOURCE);
        } else {
            receive_from(0);
            run_task();
            send_to(0, round);
        }
    }
    return MPI_Finalize();
}
