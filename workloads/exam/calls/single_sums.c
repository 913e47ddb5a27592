/* Sums each of many values over the ranks in a call of its own. */
#include "../open/exam.h"

enum { BINS = 1000 };
static double histogram[BINS];

FUNCTION void fill_bins(void) { WORK(0.5); }

FUNCTION void sum_bins(void) {
    int count = fixed ? BINS : 1;
    for (int bin = 0; bin < BINS; bin += count)
        MPI_Allreduce(MPI_IN_PLACE, histogram + bin, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 400; step++) {
        fill_bins();
        sum_bins();
    }
    MPI_Finalize();
}
