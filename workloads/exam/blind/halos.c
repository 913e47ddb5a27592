/* A halo finder. Fault: rank 1 has most of the halos, whose particles it sorts with qsort. */
#include "common.h"

enum { SNAPSHOTS = 45, HALOS = 120, MEMBERS = 2000, GRID = 16384, SWEEPS = 160 };

static int compare_radii(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

KERNEL double half_mass_radii(int halos, uint64_t *seed) {
    double radius[MEMBERS];
    double sum = 0;
    for (int halo = 0; halo < halos; halo++) {
        for (int i = 0; i < MEMBERS; i++)
            radius[i] = uniform(seed);
        qsort(radius, MEMBERS, sizeof radius[0], compare_radii);
        sum += radius[MEMBERS / 2];
    }
    return sum;
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const int halos_in_box[] = {HALOS / 6, HALOS - HALOS / 6};
    int halos = job.fixed ? HALOS / 2 : halos_in_box[job.rank];
    uint64_t seed = job.rank;
    double *density = new_field(GRID, 1);
    double catalogue[2];
    for (int snapshot = 0; snapshot < SNAPSHOTS; snapshot++) {
        diffuse(density, GRID, SWEEPS);
        double radii = half_mass_radii(halos, &seed);
        MPI_Allgather(&radii, 1, MPI_DOUBLE, catalogue, 1, MPI_DOUBLE, MPI_COMM_WORLD);
    }
    finish_job(job, catalogue[job.rank] + density[1]);
}
