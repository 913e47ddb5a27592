/* A spreading plume. Fault: every twentieth step, rank 0 gathers the field and writes it as text.
 * In the fixed variant each rank writes its own part. */
#include "common.h"

enum { STEPS = 200, STEPS_PER_SNAPSHOT = 20, CELLS = 52000, SWEEPS = 7 };

KERNEL void write_snapshot(const char *path, const double *field, int first, int count) {
    FILE *file = fopen(path, "w");
    require(file != NULL, "cannot create a snapshot; run in a folder that can be written");
    for (int i = 0; i < count; i++)
        fprintf(file, "%.9e %.15e %.15e\n", 1e-3 * (first + i + 1), field[i], 1 / field[i]);
    require(fclose(file) == 0, "cannot write a snapshot");
    remove(path);
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const char *paths[] = {"plume.0.txt", "plume.1.txt"};
    double *field = new_field(CELLS, job.rank);
    double *whole = new_field(2 * CELLS, 2);
    for (int step = 0; step < STEPS; step++) {
        diffuse(field, CELLS, SWEEPS);
        exchange_ghosts(job, field, CELLS);
        if (step % STEPS_PER_SNAPSHOT != STEPS_PER_SNAPSHOT / 2)
            continue;
        if (job.fixed) {
            write_snapshot(paths[job.rank], field, job.rank * CELLS, CELLS);
        } else {
            MPI_Gather(field, CELLS, MPI_DOUBLE, whole, CELLS, MPI_DOUBLE, 0, MPI_COMM_WORLD);
            if (job.rank == 0)
                write_snapshot(paths[0], whole, 0, 2 * CELLS);
        }
    }
    finish_job(job, field[1]);
}
