/* Each rank writes its particles one by one. The remedy writes them in one call. */
#include "../open/exam.h"
#include <fcntl.h>

enum { PARTICLES = 12000 };
static double particles[PARTICLES][3];

FUNCTION void save_particles(int file) {
    int at_once = fixed ? PARTICLES : 1;
    lseek(file, 0, SEEK_SET);
    for (int first = 0; first < PARTICLES; first += at_once)
        if (write(file, particles[first], at_once * sizeof *particles) < 0) abort();
}

FUNCTION void advance(void) { WORK(10); }

int main(int argc, char **argv) {
    start(argc, argv);
    int file = open(rank == 0 ? "particles0" : "particles1", O_WRONLY | O_CREAT, 0600);
    for (int step = 0; step < 30; step++) {
        advance();
        save_particles(file);
        sum_residual();
    }
    close(file);
    return MPI_Finalize();
}
