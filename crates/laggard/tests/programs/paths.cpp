/* Call paths that a cache of stacks could confuse. Rank 0 waits about as long in every
 * barrier. */
#include "common.h"
#include <alloca.h>
#include <dlfcn.h>

static void barrier_after_a_while() {
    if (rank == 1) usleep(8000);
}

FUNCTION void meet() { barrier_after_a_while(), MPI_Barrier(WORLD); }

/* Two callers with equal frames: the call in `meet` has the same address and stack pointer. */
FUNCTION void left() { meet(); }
FUNCTION void right() { meet(); }

/* The array makes up for the caller's depth, so again the stack pointer is the same. The shallow
 * caller's array covers the deep caller's old return addresses, which are still there. */
static char *floor_of_stack;
FUNCTION void padded() {
    char here;
    volatile char *array = (char *)alloca(&here - floor_of_stack);
    array[0] = 0;
    barrier_after_a_while(), MPI_Barrier(WORLD);
}
FUNCTION void deep() { padded(); }
FUNCTION void deeper() {
    volatile char room[512];
    room[0] = 0, deep(), (void)room[0];
}

FUNCTION void realigned(int length) {
    alignas(128) volatile char aligned[128], sized[length];
    aligned[0] = sized[0] = 0, meet(), (void)aligned[0];
}

namespace mesh {
static inline __attribute__((always_inline)) void inlined() { meet(); asm(""); }

template <typename T> struct Grid {
    FUNCTION void exchange(T) { inlined(); }
};
}

/* The second library is loaded where the first was. */
FUNCTION void load(const char *file, const char *name) {
    void *library = dlopen(file, RTLD_NOW);
    CHECK(library);
    barrier_after_a_while(), ((void (*)())dlsym(library, name))();
    dlclose(library);
}

int main(int argc, char **argv) {
    start();
    floor_of_stack = (char *)__builtin_frame_address(0) - 8192;
    for (int step = 0; step < 20; step++) {
        left(), right(), deeper(), padded(), realigned(1 + 100 * step), mesh::Grid<double>().exchange(0);
        for (int i = 1; i + 1 < argc; i += 2) load(argv[i], argv[i + 1]);
    }
    return MPI_Finalize();
}
