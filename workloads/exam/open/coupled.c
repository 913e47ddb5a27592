/* Two programs run side by side, and the ocean takes longer than the air. */
#include "exam.h"

#ifdef OCEAN
FUNCTION void step_ocean(void) { WORK(fixed ? 7 : 12); }
#define STEP step_ocean
#else
FUNCTION void step_air(void) { WORK(7); }
#define STEP step_air
#endif

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        STEP();
        exchange_halo();
    }
    return MPI_Finalize();
}
