/* A solver that a file can stop. Fault: every rank pauses before it looks for the file. */
#include "common.h"
#include <unistd.h>

enum { STEPS = 100, CELLS = 16384, SWEEPS = 150, SETTLE_MICROSECONDS = 5000 };

KERNEL bool stop_requested(bool let_files_settle) {
    if (let_files_settle)
        usleep(SETTLE_MICROSECONDS);
    return access("steering.stop", F_OK) == 0;
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    double *field = new_field(CELLS, job.rank);
    for (int step = 0; step < STEPS; step++) {
        diffuse(field, CELLS, SWEEPS);
        exchange_ghosts(job, field, CELLS);
        if (global_sum(stop_requested(!job.fixed)) > 0)
            break;
    }
    finish_job(job, field[1]);
}
