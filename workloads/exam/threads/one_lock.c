/* One lock guards a whole table. */
#include "threads.h"
#include <omp.h>

static omp_lock_t locks[2];

FUNCTION void hash(void) { WORK(0.02); }
FUNCTION void insert(void) { WORK(0.2); }

FUNCTION void fill_table(void) {
#pragma omp parallel for
    for (int key = 0; key < 100; key++) {
        omp_lock_t *lock = &locks[fixed ? key / 50 : 0];
        hash();
        omp_set_lock(lock);
        insert();
        omp_unset_lock(lock);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    omp_init_lock(&locks[0]);
    omp_init_lock(&locks[1]);
    for (int step = 0; step < 45; step++) {
        fill_table();
        sum_residual();
    }
    return MPI_Finalize();
}
