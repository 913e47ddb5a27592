/* A docking screen. Fault: the master scores each pose before it hands out the next ligand,
 * so the worker idles meanwhile. */
#include "common.h"

enum { LIGANDS = 110, ATOMS = 256, RECEPTOR_ATOMS = 16000, ITERATIONS = 10000 };
enum { MASTER, WORKER };

KERNEL void minimise_pose(double *pose, uint64_t ligand) {
    for (int i = 0; i < ATOMS; i++)
        pose[i] = 1 + uniform(&ligand);
    for (int iteration = 0; iteration < ITERATIONS; iteration++)
        for (int i = 1; i < ATOMS - 1; i++)
            pose[i] = 0.4 * (pose[i - 1] + pose[i + 1]) + 0.2 * pose[i];
}

KERNEL double score_pose(const double *pose, const double *receptor) {
    double score = 0;
    for (int i = 0; i < ATOMS; i++)
        for (int j = 0; j < RECEPTOR_ATOMS; j++) {
            double distance = pose[i] - receptor[j];
            score += 1 / (1 + distance * distance);
        }
    return score;
}

static void hand_out(int ligand) {
    if (ligand < LIGANDS)
        MPI_Send(&ligand, 1, MPI_INT, WORKER, 0, MPI_COMM_WORLD);
}

KERNEL double coordinate(bool fixed) {
    double *receptor = new_field(RECEPTOR_ATOMS, 1);
    double pose[ATOMS];
    double best = 0;
    hand_out(0);
    for (int ligand = 0; ligand < LIGANDS; ligand++) {
        MPI_Recv(pose, ATOMS, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (fixed)
            hand_out(ligand + 1);
        best = fmax(best, score_pose(pose, receptor));
        if (!fixed)
            hand_out(ligand + 1);
    }
    return best;
}

KERNEL void dock_ligands(void) {
    double pose[ATOMS];
    for (int done = 0; done < LIGANDS; done++) {
        int ligand;
        MPI_Recv(&ligand, 1, MPI_INT, MASTER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        minimise_pose(pose, ligand);
        MPI_Send(pose, ATOMS, MPI_DOUBLE, MASTER, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    double best = 0;
    if (job.rank == MASTER)
        best = coordinate(job.fixed);
    else
        dock_ligands();
    finish_job(job, best);
}
