/* The excess is spread over twelve small kernels under one function. */
#include "exam.h"

#define KERNELS(each) each(a) each(b) each(c) each(d) each(e) each(f) each(g) each(h) each(i) each(j) each(k) each(l)
#define DEFINE(name) FUNCTION void reaction_##name(void) { WORK(0.1); }
#define CALL(name) reaction_##name();
KERNELS(DEFINE)

FUNCTION void chemistry(int cells) {
    for (int cell = 0; cell < cells; cell++) { KERNELS(CALL) }
}

FUNCTION void transport(void) { WORK(5); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 70; step++) {
        chemistry(fixed ? 6 : rank == 0 ? 10 : 2);
        transport();
        sum_residual();
    }
    return MPI_Finalize();
}
