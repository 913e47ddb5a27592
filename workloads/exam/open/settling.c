/* All contacts begin on rank 0, and spread out as the run goes on. */
#include "exam.h"

FUNCTION void resolve_contacts(double contacts) { WORK(contacts); }
FUNCTION void move_grains(void) { WORK(4); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 40; step++) {
        double excess = fixed ? 0 : 18.0 * (40 - step) / 40;
        resolve_contacts(rank == 0 ? 18 + excess : 18 - excess);
        exchange_halo();
        move_grains();
    }
    return MPI_Finalize();
}
