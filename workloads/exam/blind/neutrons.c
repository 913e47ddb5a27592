/* Monte Carlo transport. Fault: the ranks add up their tallies after every batch, and which of
 * them has the long batch changes at random. Over the run their work is equal. */
#include "common.h"

enum { BATCHES = 220, LONG_BATCH = 1500000, SHORT_BATCH = 150000, ZONES = 64 };
enum { BINS = 4096, SWEEPS = 80 };

KERNEL void track_neutrons(double *tally, int collisions, uint64_t *seed) {
    double energy = 2;
    for (int collision = 0; collision < collisions; collision++) {
        double random = uniform(seed);
        energy = 0.1 + energy * (0.5 + 0.4 * random) * 0.99;
        tally[(int)(random * ZONES)] += energy;
    }
}

/* Deals half of the long batches to each rank, in an order that both agree on. */
static void deal_long_batches(int *owner) {
    uint64_t seed = 7;
    for (int batch = 0; batch < BATCHES; batch++) {
        int place = uniform(&seed) * (batch + 1);
        owner[batch] = owner[place];
        owner[place] = batch % 2;
    }
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    int batches_per_tally = job.fixed ? BATCHES : 1;
    int owner[BATCHES] = {0};
    double tally[ZONES] = {0};
    double total[ZONES] = {0};
    double *spectrum = new_field(BINS, 1);
    uint64_t seed = job.rank;
    deal_long_batches(owner);
    for (int batch = 0; batch < BATCHES; batch++) {
        diffuse(spectrum, BINS, SWEEPS);
        track_neutrons(tally, owner[batch] == job.rank ? LONG_BATCH : SHORT_BATCH, &seed);
        if ((batch + 1) % batches_per_tally == 0)
            MPI_Allreduce(tally, total, ZONES, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    finish_job(job, total[0] + spectrum[1]);
}
