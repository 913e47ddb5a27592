/* The master files each result before it hands out the next task. */
#include "exam.h"

FUNCTION void file_result(void) { WORK(5); }
FUNCTION void run_task(void) { WORK(7); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int task = 0; task < 100; task++) {
        if (rank == 0) {
            receive_from(MPI_ANY_SOURCE);
            if (!fixed) file_result();
            send_to(1, task);
            if (fixed) file_result();
        } else {
            send_to(0, task);
            receive_from(0);
            run_task();
        }
    }
    return MPI_Finalize();
}
