/* A cloud model. Fault: rank 0 has most cloudy cells, and each passes through six small kernels. */
#include "common.h"

enum { STEPS = 110, CELLS = 16384, CLOUDY_CELLS = 16000, SUBSTEPS = 70, SWEEPS = 50 };

typedef struct {
    double *vapour;
    double *cloud;
    double *rain;
    double *ice;
    int count;
} Water;

KERNEL void condense(Water *water) {
    for (int i = 0; i < water->count; i++)
        water->cloud[i] += 1e-4 * (water->vapour[i] - 1) / (1 + water->cloud[i]);
}

KERNEL void autoconvert(Water *water) {
    for (int i = 0; i < water->count; i++)
        water->rain[i] += 1e-5 * water->cloud[i] * water->cloud[i] / (2 + water->cloud[i]);
}

KERNEL void accrete(Water *water) {
    for (int i = 0; i < water->count; i++)
        water->cloud[i] /= 1 + 1e-5 * water->rain[i];
}

KERNEL void freeze(Water *water) {
    for (int i = 0; i < water->count; i++)
        water->ice[i] += 1e-5 * water->rain[i] / (0.5 + water->ice[i]);
}

KERNEL void melt(Water *water) {
    for (int i = 0; i < water->count; i++)
        water->ice[i] /= 1 + 1e-5 * water->vapour[i];
}

KERNEL void evaporate(Water *water) {
    for (int i = 0; i < water->count; i++)
        water->vapour[i] += 1e-5 * water->rain[i] / water->vapour[i];
}

KERNEL void microphysics(Water *water) {
    for (int substep = 0; substep < SUBSTEPS; substep++) {
        condense(water);
        autoconvert(water);
        accrete(water);
        freeze(water);
        melt(water);
        evaporate(water);
    }
}

KERNEL void time_step(Job job, double *wind, Water *water) {
    diffuse(wind, CELLS, SWEEPS);
    microphysics(water);
    exchange_ghosts(job, wind, CELLS);
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const double cloud_share[] = {0.85, 0.15};
    Water water = {
        .vapour = new_field(CELLS, 1),
        .cloud = new_field(CELLS, 2),
        .rain = new_field(CELLS, 3),
        .ice = new_field(CELLS, 4),
        .count = CLOUDY_CELLS * (job.fixed ? 0.5 : cloud_share[job.rank]),
    };
    double *wind = new_field(CELLS, 5);
    for (int step = 0; step < STEPS; step++)
        time_step(job, wind, &water);
    finish_job(job, water.rain[0] + wind[1]);
}
