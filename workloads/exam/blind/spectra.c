/* Healthy: cosine transforms with a transpose between them. Rank 0 alone prints a short log. */
#include "common.h"

enum { STEPS = 35, STEPS_PER_LOG = 10, SIZE = 160, LINES = SIZE / 2, BLOCK = LINES * LINES };

/* Stores the modes by wave number, so that each rank's block is contiguous for the transpose. */
KERNEL void cosine_transform(const double *values, double *modes) {
    for (int line = 0; line < LINES; line++)
        for (int mode = 0; mode < SIZE; mode++) {
            double sum = 0;
            for (int i = 0; i < SIZE; i++)
                sum += values[line * SIZE + i] * cos(M_PI / SIZE * (i + 0.5) * (mode + 0.5));
            modes[mode * LINES + line] = sum * sqrt(2.0 / SIZE);
        }
}

KERNEL void transpose(const double *modes, double *values) {
    static double blocks[2 * BLOCK];
    MPI_Alltoall(modes, BLOCK, MPI_DOUBLE, blocks, BLOCK, MPI_DOUBLE, MPI_COMM_WORLD);
    for (int line = 0; line < LINES; line++)
        for (int i = 0; i < SIZE; i++)
            values[line * SIZE + i] = blocks[i / LINES * BLOCK + line * LINES + i % LINES];
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    double *values = new_field(LINES * SIZE, job.rank);
    double *modes = new_field(LINES * SIZE, 2);
    for (int step = 0; step < STEPS; step++) {
        cosine_transform(values, modes);
        transpose(modes, values);
        if (job.rank == 0 && step % STEPS_PER_LOG == 0)
            printf("step %d: %.6g\n", step, values[0]);
    }
    finish_job(job, values[0]);
}
