/* Rank 0 writes the blocks of all ranks. The remedy has each write its own. */
#include "../open/exam.h"
#include <fcntl.h>

enum { PIECES = 2400 };
static char piece[1 << 17];

FUNCTION void write_checkpoint(int file, int blocks) {
    for (int at = 0; at < blocks * PIECES; at++)
        if (pwrite(file, piece, sizeof piece, at % 8 * sizeof piece) < 0) abort();
}

FUNCTION void advance(void) { WORK(10); }

int main(int argc, char **argv) {
    start(argc, argv);
    int file = open(rank == 0 ? "checkpoint0" : "checkpoint1", O_WRONLY | O_CREAT, 0600);
    for (int step = 0; step < 30; step++) {
        advance();
        write_checkpoint(file, fixed ? 1 : rank == 0 ? ranks : 0);
        sum_residual();
    }
    close(file);
    return MPI_Finalize();
}
