// Electrostatics with one rank for the near field and one for the mesh.
// Fault: the mesh rank takes twice as long. The fixed variant speeds it up with a coarser mesh.
#include "common.h"
#include <vector>

constexpr int STEPS = 120;
constexpr int ATOMS = 2048;
constexpr int NEIGHBOURS = 1400;
constexpr int FINE_MESH = 2800;
constexpr int COARSE_MESH = 1300;

using Values = std::vector<double>;

struct NearField {
    KERNEL static void compute_forces(const Values &position, Values &force, int neighbours) {
        for (int i = 0; i < ATOMS; i++) {
            double sum = 0;
            for (int j = 0; j < neighbours; j++) {
                double distance = position[i] - position[j];
                sum += distance / (distance * distance + 0.1);
            }
            force[i] = sum;
        }
    }
};

struct MeshField {
    Values nodes;

    explicit MeshField(int count) : nodes(count) {
        for (int node = 0; node < count; node++)
            nodes[node] = 1 + double(node) / count;
    }

    KERNEL void solve(const Values &position, Values &force) const {
        for (int i = 0; i < ATOMS; i++) {
            double sum = 0;
            for (double node : nodes) {
                double distance = position[i] - node;
                sum += distance / (distance * distance + 4);
            }
            force[i] = sum / nodes.size();
        }
    }
};

KERNEL void run_particle_rank(Values &position) {
    Values near_force(ATOMS);
    Values mesh_force(ATOMS);
    for (int step = 0; step < STEPS; step++) {
        MPI_Send(position.data(), ATOMS, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        NearField::compute_forces(position, near_force, NEIGHBOURS);
        MPI_Recv(mesh_force.data(), ATOMS, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < ATOMS; i++)
            position[i] += 1e-7 * (near_force[i] + mesh_force[i]);
    }
}

KERNEL void run_mesh_rank(Values &position, int nodes) {
    MeshField mesh(nodes);
    Values force(ATOMS);
    for (int step = 0; step < STEPS; step++) {
        MPI_Recv(position.data(), ATOMS, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        mesh.solve(position, force);
        MPI_Send(force.data(), ATOMS, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    uint64_t seed = 1;
    Values position(ATOMS);
    for (double &place : position)
        place = 1 + uniform(&seed);
    if (job.rank == 0)
        run_particle_rank(position);
    else
        run_mesh_rank(position, job.fixed ? COARSE_MESH : FINE_MESH);
    finish_job(job, position[0]);
}
