// Healthy: direct summation for a star cluster, with the same number of stars on each rank.
#include "common.h"
#include <vector>

constexpr int STEPS = 85;
constexpr int STARS_PER_RANK = 1200;

struct Star {
    double x;
    double y;
};

KERNEL void kick(const std::vector<Star> &all, const Star *own, std::vector<Star> &velocity) {
    for (int i = 0; i < STARS_PER_RANK; i++)
        for (const Star &star : all) {
            double dx = star.x - own[i].x;
            double dy = star.y - own[i].y;
            double square = dx * dx + dy * dy + 0.01;
            double pull = 1e-6 / (square * std::sqrt(square));
            velocity[i].x += pull * dx;
            velocity[i].y += pull * dy;
        }
}

KERNEL void drift(Star *own, const std::vector<Star> &velocity) {
    for (int i = 0; i < STARS_PER_RANK; i++) {
        own[i].x += 1e-3 * velocity[i].x;
        own[i].y += 1e-3 * velocity[i].y;
    }
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    uint64_t seed = 1;
    std::vector<Star> all(2 * STARS_PER_RANK);
    std::vector<Star> velocity(STARS_PER_RANK);
    for (Star &star : all)
        star = {uniform(&seed), uniform(&seed)};
    Star *own = &all[job.rank * STARS_PER_RANK];
    for (int step = 0; step < STEPS; step++) {
        kick(all, own, velocity);
        drift(own, velocity);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), 2 * STARS_PER_RANK,
                      MPI_DOUBLE, MPI_COMM_WORLD);
    }
    finish_job(job, own[0].x);
}
