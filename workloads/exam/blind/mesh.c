/* A solver on an unstructured mesh. Fault: before MPI_Init, every rank merges equal vertices by
 * linear search. The fixed variant looks them up in a table. */
#include "common.h"

enum { CORNERS = 60000, LABELS = 65536, STEPS = 140, SWEEPS = 40 };

KERNEL int merge_vertices(const int *corner_label) {
    static int known[LABELS];
    int vertices = 0;
    for (int corner = 0; corner < CORNERS; corner++) {
        int vertex = 0;
        while (vertex < vertices && known[vertex] != corner_label[corner])
            vertex++;
        if (vertex == vertices)
            known[vertices++] = corner_label[corner];
    }
    return vertices;
}

KERNEL int merge_vertices_by_table(const int *corner_label) {
    static bool seen[LABELS];
    int vertices = 0;
    for (int corner = 0; corner < CORNERS; corner++) {
        vertices += !seen[corner_label[corner]];
        seen[corner_label[corner]] = true;
    }
    return vertices;
}

int main(int argc, char **argv) {
    static int corner_label[CORNERS];
    uint64_t seed = 1;
    for (int corner = 0; corner < CORNERS; corner++)
        corner_label[corner] = uniform(&seed) * LABELS;
    int vertices = wants_fixed(argc, argv) ? merge_vertices_by_table(corner_label)
                                           : merge_vertices(corner_label);

    Job job = start_job(argc, argv, 2);
    double *field = new_field(vertices, job.rank);
    for (int step = 0; step < STEPS; step++) {
        diffuse(field, vertices, SWEEPS);
        exchange_ghosts(job, field, vertices);
    }
    finish_job(job, field[1]);
}
