/* Each rank looks for a file that asks it to stop, for every cell. The remedy looks once a step. */
#include "../open/exam.h"
#include <sys/stat.h>

FUNCTION int is_asked_to_stop(void) {
    struct stat status;
    return stat("STOP", &status) == 0;
}

FUNCTION void update_cell(void) { WORK(0.001); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 30; step++) {
        for (int cell = 0; cell < 12000; cell++) {
            if ((!fixed || cell == 0) && is_asked_to_stop()) abort();
            update_cell();
        }
        sum_residual();
    }
    return MPI_Finalize();
}
