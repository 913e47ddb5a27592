/* Adaptive mesh refinement. Fault: rank 1 has most of the fine patches. Each gets fresh pages,
 * so the time goes to page faults in the kernel. */
#include "common.h"
#include <sys/mman.h>

enum { STEPS = 34, PATCHES = 12, PATCH_BYTES = 1 << 22, ROW_CELLS = 512 };
enum { CELLS = 16384, SWEEPS = 60 };

/* Sets the first cell of each row of each patch from the coarse grid. */
KERNEL double fill_patches(const double *coarse, int patches) {
    int rows = PATCH_BYTES / sizeof(double) / ROW_CELLS;
    double flux = 0;
    for (int patch = 0; patch < patches; patch++) {
        double *fine =
            mmap(NULL, PATCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(fine != MAP_FAILED, "out of memory");
        /* Huge pages would make the cost depend on the machine's settings. */
        madvise(fine, PATCH_BYTES, MADV_NOHUGEPAGE);
        for (int row = 0; row < rows; row++)
            fine[row * ROW_CELLS] = 0.5 * (coarse[row] + coarse[row + 1]);
        flux += fine[patch * ROW_CELLS];
        munmap(fine, PATCH_BYTES);
    }
    return flux;
}

KERNEL void advect(double *field) {
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 1; i < CELLS - 1; i++)
            field[i] -= 0.1 * (field[i] - field[i - 1]);
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const int patches_in_box[] = {1, PATCHES - 1};
    int patches = job.fixed ? PATCHES / 2 : patches_in_box[job.rank];
    double *coarse = new_field(CELLS, 1);
    double flux = 0;
    for (int step = 0; step < STEPS; step++) {
        advect(coarse);
        flux += fill_patches(coarse, patches);
        diffuse(coarse, CELLS, SWEEPS);
        exchange_ghosts(job, coarse, CELLS);
    }
    finish_job(job, flux);
}
