/* Healthy: one rank has more land and the other more sea, and their totals are equal. */
#include "common.h"

enum { STEPS = 115, COLUMNS = 200, LEVELS = 1024, SWEEPS = 18 };

KERNEL void soil_columns(double *heat, int first, int last) {
    for (int column = first; column < last; column++) {
        diffuse(heat + column * LEVELS, LEVELS, SWEEPS);
        heat[column * LEVELS] += 1e-3;
    }
}

KERNEL void water_columns(double *heat, int first, int last) {
    for (int column = first; column < last; column++) {
        diffuse(heat + column * LEVELS, LEVELS, SWEEPS);
        heat[column * LEVELS] = heat[column * LEVELS + 1];
    }
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const int land_columns[] = {170, 30};
    double *heat = new_field(COLUMNS * LEVELS, job.rank);
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
        soil_columns(heat, 0, land_columns[job.rank]);
        water_columns(heat, land_columns[job.rank], COLUMNS);
        total = global_sum(heat[0]);
    }
    finish_job(job, total);
}
