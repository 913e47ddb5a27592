/* Many short steps, whose work varies by a few percent. */
#include "exam.h"

FUNCTION void iterate(double work) { WORK(work); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 2400; step++) {
        iterate(0.49 + 0.02 * noise(step * ranks + rank));
        sum_residual();
    }
    return MPI_Finalize();
}
